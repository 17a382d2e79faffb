"""The tuner, which searches for each case's fastest tiles on this card.

A candidate is timed inside its whole network. Alone, a product would find its weights in the cache and have no
neighbours, and another tile would win.
"""

import logging
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from vox_tts.errors import LoadError
from vox_tts.voxcpm.config import ModelConfig
from vox_tts.voxcpm.kernels import cache
from vox_tts.voxcpm.kernels.cards import Card
from vox_tts.voxcpm.kernels.cases import CASES, Case, cases_for, describe, takes_widths
from vox_tts.voxcpm.kernels.networks import fuse
from vox_tts.voxcpm.kernels.random_networks import outputs
from vox_tts.voxcpm.kernels.tiles import ProductTile, Shape, Tiles, layouts, shapes
from vox_tts.voxcpm.kernels.trial import Trial, is_compile_error
from vox_tts.voxcpm.kernels.verdict import fastest

logger = logging.getLogger(__name__)

_MOVES = 4  # for each kernel, from where its search starts
GAIN = 0.995  # a move must beat this share of the time so far, or noise would steer the search


@torch.inference_mode()
def tune(config: ModelConfig, device: torch.device, streams: int) -> Path:
    """Tune every case, and return the file of the tiles.

    Each search starts from the saved tiles, or else the faster layout. Each case is saved as it ends.
    """
    takeable = [case for case in CASES if takes_widths(config, case.network)]
    cases = [case for case in cases_for(streams) if case in takeable]
    if not cases:
        raise LoadError("There is nothing to tune: the kernels don't take this model's widths.")
    card = Card.of(device)
    trial = Trial(config, device, torch.bfloat16)
    plan = cache.load_tiles(card, config, takeable)
    cache.save_tiles(card, plan)  # now, in case the folder can't be written
    for case in cases:
        starts = [plan[case]] if case in plan else layouts(config, case, card)
        before = fastest(trial.judge_layouts(case, starts))
        tiles = starts[before.layout]
        for name, shape in shapes(config, case).items():
            tiles = search(trial, case, tiles, name, shape, card)
        after = trial.judge(case, tiles)
        if after.fault:
            logger.warning("%s: keeping the old tiles. With the fastest, %s.", describe([case]), after.fault)
            continue
        plan[case] = tiles
        cache.save_tiles(card, plan)
        earlier = f"{before.speed_up:.2f}" if before.speed_up else "unusable"
        logger.info("%s: %.2f times the plain speed; before, %s", describe([case]), after.speed_up, earlier)
    return cache.tiles_path(card)


def search(trial: Trial, case: Case, tiles: Tiles, name: str, shape: Shape, card: Card) -> Tiles:
    """Return the tiles with a faster one for the kernel `name`, found by hill climbing with the others held still."""
    best = tiles[name]
    tried = {best}
    starts = [best, *shape.choices(card), None]  # None is cuBLAS
    for _ in range(_MOVES):
        nearby = []
        for start in starts:
            nearby += [start, *neighbours(start)]
        candidates = [tile for tile in dict.fromkeys(nearby) if tile not in tried and shape.takes(tile)]
        tried.update(candidates)
        times = _time(trial, case, {tile: tiles | {name: tile} for tile in (best, *candidates)})
        winner = min(times, key=times.__getitem__, default=best)
        is_too_close = best in times and times[winner] > GAIN * times[best]
        if winner == best or is_too_close:
            break
        best = winner
        starts = [winner]
    return tiles | {name: best}


def neighbours(tile: Any) -> Iterator[Any]:
    """Yield the tiles with one field changed by a step, and for a product, other shapes with as many programs."""
    if tile is None:
        return
    for name, value in asdict(tile).items():
        if name == "swap":
            yield replace(tile, swap=not value)
        elif name == "stages":
            yield replace(tile, stages=value - 1)
            yield replace(tile, stages=value + 1)
        else:
            yield replace(tile, **{name: value // 2})
            yield replace(tile, **{name: value * 2})
    if isinstance(tile, ProductTile):
        yield replace(tile, columns=tile.columns * 2, parts=tile.parts * 2)
        yield replace(tile, columns=tile.columns // 2, parts=tile.parts // 2)


def _time(trial: Trial, case: Case, candidates: dict[Any, Tiles]) -> dict[Any, float]:
    """Return each candidate's seconds, leaving out those that this card can't compile or launch."""
    trial.compile([(case, tiles) for tiles in candidates.values()])
    models = {key: fuse(trial.plain, {case: tiles}) for key, tiles in candidates.items()}
    for key, model in list(models.items()):
        try:
            outputs(model, case.network, case.fewest_rows)
        except Exception as error:
            if not is_compile_error(error):
                raise
            del models[key]
    return dict(zip(models, trial.time(case, list(models.values())), strict=True))
