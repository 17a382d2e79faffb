"""Building a warm runner from a checkpoint: at the start, with every check and choice, and again after an unload."""

import gc
import logging
import time
import traceback
from dataclasses import replace

import numpy as np
import torch

from vox_tts.engine import (
    EngineConfig,
    EngineInfo,
    NamedLora,
    Reference,
    Segment,
)
from vox_tts.errors import LoadError, UnavailableError, summarize
from vox_tts.utils.heap import trim_heap
from vox_tts.voxcpm import memory
from vox_tts.voxcpm.config import read_config
from vox_tts.voxcpm.cross_check import check_against_cpu
from vox_tts.voxcpm.device import claim_gpu, is_out_of_memory, pick_device, pick_dtype, release_memory, turn_on
from vox_tts.voxcpm.fitting import Footprint, check_fits, describe_shortage, place_whisper
from vox_tts.voxcpm.graphs import Capture, CudaCapture
from vox_tts.voxcpm.kernels.cases import Variant, describe
from vox_tts.voxcpm.kernels.choice import Choice, choose, refusal
from vox_tts.voxcpm.limits import LIMITS
from vox_tts.voxcpm.lora import Lora, read_lora, read_loras
from vox_tts.voxcpm.model import Model, int8, load_model
from vox_tts.voxcpm.prompt import Prompt, build_prompt
from vox_tts.voxcpm.runner import Runner
from vox_tts.voxcpm.tokenizer import Tokenizer
from vox_tts.voxcpm.warm_up import silence, warm_up
from vox_tts.voxcpm.weights import Checkpoint, find_checkpoint, find_config, fingerprint, read_tensors

logger = logging.getLogger(__name__)


class Loader:
    """Finds and checks the model's files, and builds runners from them.

    `load`, `load_again` and `release` belong on the worker's thread, because CUDA's current device and its libraries'
    handles belong to a thread.

    Attributes:
        info: The engine's. Its number of streams is known only after `load`.
        asr_device: Where Whisper is to run, for as long as the engine lasts.
        details: How the model runs, after `load`.
    """

    def __init__(self, config: EngineConfig, capture: Capture | None) -> None:
        """Do all that needs no weights in memory: plan the memory, download, and choose the kernels."""
        self._config = config
        self._capture = capture
        self._device = pick_device(config.device)
        self._dtype = pick_dtype(config.dtype, self._device)
        loras = read_loras(config.lora, config.named_loras)  # before a download of gigabytes
        self._model_config = read_config(find_config(config.model))
        self._footprint = Footprint.of(self._model_config, self._device, self._dtype, bool(config.quantization), loras)
        free = memory.free_bytes(self._device)
        if free is not None:
            check_fits(self._footprint, self._device, free, config.max_streams)
        self.asr_device = place_whisper(self._footprint, self._device, free, config)
        self._most_free = free  # that has been seen without the model

        self._checkpoint = find_checkpoint(config.model)
        self._tokenizer = Tokenizer(self._checkpoint.tokenizer)
        if self._tokenizer.size > self._model_config.vocab_size:
            raise LoadError(
                f"{self._checkpoint.tokenizer} has {self._tokenizer.size:,} tokens, but the model has "
                f"embeddings for {self._model_config.vocab_size:,}."
            )
        self.info = self._describe(loras)
        self._vae_fingerprint = fingerprint(read_tensors(self._checkpoint.vae))
        self._lora_sources = [(str(lora.path.absolute()), lora.name, lora.number) for lora in loras]

        streams = config.max_streams or memory.most_streams(self._device)
        self._variant = Variant(has_loras=bool(loras), is_quantized=bool(config.quantization))
        self._choice = choose(config.kernels, self._model_config, self._device, self._dtype, streams, self._variant)
        self._packs = not self._choice.plan  # the kernels read the matrices as they are
        self._first_loras = loras  # until the model has its own copies

    def load(self) -> Runner:
        """Load the weights for the first time, and return a warm runner."""
        logger.info("Loading %s on %s in %s", self.info.model, self._device, self._dtype_name)
        with turn_on(self._device):
            if self._device.type == "cuda":
                claim_gpu(self._device)
            if self._device.type == "mps":
                check_against_cpu(self._model_config, self._device, self._dtype, self._variant)
                torch.mps.empty_cache()
            runner, self._choice = self._first_that_works()
        reason = self._choice.reason
        logger.info("Kernels: %s%s", self._choice.name, f" ({reason})" if reason else "")
        self.details = self._execution_details(runner, self._choice)
        return runner

    def load_again(self) -> Runner:
        """Return a runner like the first, or raise an `UnavailableError` that keeps none of its memory alive."""
        began = time.perf_counter()
        try:
            with turn_on(self._device):
                runner = self._rebuild()
        except Exception as error:
            if is_out_of_memory(error):
                cause = f"its memory on {self._device} was taken meanwhile ({summarize(error)})"
            else:
                cause = summarize(error).removeprefix("LoadError: ").rstrip(".")
        else:
            logger.info("Loaded the model again in %.1f s.", time.perf_counter() - began)
            return runner
        problem = f"The model was unloaded, and can't be loaded again: {cause}. The next request tries again."
        logger.error("%s", problem)
        raise UnavailableError(problem)

    def release(self) -> None:
        """Hand back the memory of a runner that was dropped."""
        int8.bags.cache_clear()
        with turn_on(self._device):
            release_memory(self._device, workspaces=self._config.owns_process)
        self._most_free = max(self._most_free or 0, memory.free_bytes(self._device) or 0)

    def describe_shortage(self) -> str:
        """Explain a first load that ran out of memory."""
        streams = self._config.max_streams
        free = self._most_free
        if free is not None and free < self._footprint.ample_bytes(streams or 1):
            return describe_shortage(self._footprint, self._device, free, streams)
        problem = f"{self._device} has too little free memory for the model in {self._dtype_name}"
        if self.info.max_streams > 1:
            return f"{problem} with {self.info.max_streams} streams. Free some, or lower --max-streams."
        return f"{problem}. Free some."

    def prompt_for(self, segment: Segment) -> Prompt:
        """Lay out a segment, for the base model."""
        return build_prompt(segment, self._tokenizer, self._model_config.input_samples_per_patch)

    @property
    def _dtype_name(self) -> str:
        return str(self._dtype).removeprefix("torch.")

    def _describe(self, loras: list[Lora]) -> EngineInfo:
        common = [lora for lora in loras if not lora.is_named]
        named = [
            NamedLora(lora.name, _model_fingerprint(self._checkpoint, [*common, lora]))
            for lora in loras
            if lora.is_named
        ]
        return EngineInfo(
            model="+".join([self._checkpoint.name, *(lora.name for lora in common)]),
            sample_rate=self._model_config.vae.output_rate,
            clip_sample_rate=self._model_config.vae.input_rate,
            follows_style=True,
            follows_seed=True,
            timesteps=self._config.timesteps,
            max_streams=self._config.max_streams or 0,  # until the model is loaded, and the free memory known
            fingerprint=_model_fingerprint(self._checkpoint, common),
            limits=LIMITS,
            loras=tuple(named),
            quantization=self._config.quantization,
        )

    def _load_model(self, loras: list[Lora]) -> Model:
        """Build the plain model, and empty `loras`, of which it has its own copies."""
        model = load_model(
            self._checkpoint,
            self._model_config,
            self._device,
            self._dtype,
            self._config.timesteps,
            loras,
            pack=self._packs,
            quantize=bool(self._config.quantization),
        )
        loras.clear()
        trim_heap()
        return model

    def _load_model_again(self) -> Model:
        loras = [read_lora(*source) for source in self._lora_sources]
        self._check_unchanged(loras)
        return self._load_model(loras)

    def _rebuild(self) -> Runner:
        """Build the same runner again. The thread has kept its stream and plans, and the process its kernels."""
        self._check_memory_is_left()
        model = self._choice.apply(self._load_model_again())
        capture = None if self.details["execution"] == "eager" else self._new_capture()
        runner = Runner(model, self.info.max_streams, capture)
        if runner.eager_reason and capture:
            raise RuntimeError(runner.eager_reason)
        if runner.prefill_eager_reason and self.details["prefill"] != "eager":
            raise RuntimeError(runner.prefill_eager_reason)
        if self._device.type != "cpu":  # a GPU may lack the working memory; a CPU would only take seconds longer
            self._check_speaks(runner)
        return runner

    def _check_memory_is_left(self) -> None:
        """Raise if the memory that was there is gone. A host would not say so, but kill some process.

        Where there never was enough, the model lives in swap, and can do so again.
        """
        needed = self._footprint.least_bytes(self.info.max_streams)
        free = memory.free_bytes(self._device)
        if free is not None and free < needed <= (self._most_free or 0):
            raise MemoryError(f"{needed / 1e9:.1f} GB are needed, and {free / 1e9:.1f} GB free")

    def _check_unchanged(self, loras: list[Lora]) -> None:
        """Raise if other weights would speak under the old fingerprints, by which voices and speech are kept."""
        now = replace(self._describe(loras), max_streams=self.info.max_streams)
        if now != self.info or fingerprint(read_tensors(self._checkpoint.vae)) != self._vae_fingerprint:
            whose = "the checkpoint's or a LoRA's" if loras else "the checkpoint's"
            raise LoadError(f"{whose} weights have changed. Put them back, or start again to use the new ones")

    def _execution_details(self, runner: Runner, choice: Choice) -> dict[str, str | None]:
        """Say how the model runs, and why not in a faster way, for `status`."""
        eager_reason = runner.eager_reason
        if self._config.enforce_eager:
            eager_reason = "--enforce-eager was given"
        return {
            "device": str(self._device),
            "dtype": self._dtype_name,
            "execution": "eager" if runner.eager_reason else "cuda_graphs",
            "eager_reason": eager_reason,
            "prefill": "eager" if runner.prefill_eager_reason else "cuda_graphs",
            "kernels": choice.name,
            "kernels_reason": choice.reason,
            "dependent_launch": describe(choice.chain) or None,
        }

    def _first_that_works(self) -> tuple[Runner, Choice]:
        """Return a warm runner and its choice of kernels. A failure drops dependent launch, and then the kernels."""
        plain = self._load_model(self._first_loras)
        choice = self._choice.fitted_to(plain)
        if not choice.plan:
            return self._warm_runner(plain, needs_graphs=False), choice
        for attempt in choice.attempts():
            try:
                return self._warm_runner(attempt.apply(plain), needs_graphs=True), attempt
            except Exception as error:  # whatever went wrong, it is no reason to trust the same kernels without graphs
                reason = f"the kernels failed at start-up ({summarize(error)})"
                if self._config.kernels == "fused" and not attempt.chain:
                    raise refusal(reason) from error
                dropped = "dependent launch" if attempt.chain else "the fused kernels"
                # As text: a log handler that kept the error would keep the failed runner's memory too.
                logger.warning("Starting again without %s.\n%s", dropped, traceback.format_exc())
            gc.collect()  # its rows and graphs must go before free memory is read again
        del plain  # `fuse` has rounded its decoder's matrices, which waking would not do
        try:
            return self._warm_runner(self._load_model_again(), needs_graphs=False), Choice({}, reason)
        except Exception as error:
            if isinstance(error, LoadError) or is_out_of_memory(error):
                raise
            raise LoadError(f"The device is unusable, since {reason}. Start again with --kernels plain.") from error

    def _new_capture(self) -> Capture | None:
        if self._config.enforce_eager:
            return None
        if self._capture is None and self._device.type == "cuda":
            return CudaCapture()
        return self._capture

    def _warm_runner(self, model: Model, needs_graphs: bool) -> Runner:
        """Choose the number of streams, and build a runner that has spoken once.

        With `needs_graphs`, a graph that is tried and fails is an error.
        """
        shares_gpu = self._device.type == "cuda" and self.asr_device == str(self._device)
        reserve = self._config.reserve if shares_gpu else 0
        streams = self._config.max_streams or memory.default_streams(model, reserve, self._new_capture())
        self.info = replace(self.info, max_streams=streams)
        if self._device.type == "cuda":
            warm_up(model, streams)
        capture = self._new_capture()
        runner = Runner(model, streams, capture)
        if needs_graphs and capture and runner.prefill_eager_reason:
            raise RuntimeError(runner.prefill_eager_reason)
        self._check_speaks(runner)
        return runner

    def _check_speaks(self, runner: Runner) -> None:
        """Make one patch of cloned speech, which takes every network, so that a broken model never looks healthy."""
        reference = Reference(silence(runner.model, patches=1), mode="continuation")
        prompt = self.prompt_for(Segment("Hello.", reference=reference))
        row = runner.admit(prompt, seed=0, cfg=2.0)
        audio = runner.step()[row].audio
        if not np.isfinite(audio).all():
            raise LoadError(f"{self.info.model} produces NaN instead of audio: the checkpoint is damaged.")
        runner.release(row)


def _model_fingerprint(checkpoint: Checkpoint, loras: list[Lora]) -> str:
    """Return the fingerprint of the weights that choose the voice.

    The VAE is left out: it only renders that voice, and fine-tuning leaves it alone.
    """
    tensors = read_tensors(checkpoint.model)
    for place, lora in enumerate(loras):
        tensors |= {"+" * place + name: tensor for name, tensor in lora.tensors.items()}  # two may adapt one layer
    return fingerprint(tensors)
