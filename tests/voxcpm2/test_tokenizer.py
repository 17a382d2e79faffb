import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from transformers import PreTrainedTokenizerFast

from make_standin import CHINESE, ENGLISH
from oracle import import_oracle
from vox_tts.voxcpm import tokenizer as module
from vox_tts.voxcpm.tokenizer import Tokenizer, build_split_map

texts = st.lists(st.sampled_from([*CHINESE.split(), *ENGLISH.split(), *"   \n\t，。.的龘é🍐()"]), min_size=1).map(
    "".join
)


@pytest.fixture(scope="module")
def tokenizer(standin):
    return Tokenizer(standin / "tokenizer.json")


@pytest.fixture(scope="module")
def raw(standin):
    return tokenizers.Tokenizer.from_file(str(standin / "tokenizer.json"))


@given(text=texts)
def test_ids_are_the_oracles(tokenizer, oracle, text):
    assert tokenizer.encode(text) == oracle.tts_model.text_tokenizer(text)


@given(text=texts)
def test_splitting_twice_changes_nothing(tokenizer, text):
    assert tokenizer.split(tokenizer.encode(text)) == tokenizer.encode(text)


def test_words_are_split_and_lose_their_marker(tokenizer, raw):
    text = "图书馆明天 的"
    assert raw.encode(text).tokens == ["▁图书馆", "明天", "▁的"]
    assert [raw.id_to_token(token) for token in tokenizer.encode(text)] == [*"图书馆明天", "▁的"]


def test_the_split_rule():
    tokens = [*"你好㐀𠀀あ", "你好", "▁你好", "▁好你", "▁你", "你龘", "你あ", "㐀𠀀"]
    splits = build_split_map({token: number for number, token in enumerate(tokens)})
    spelled = {tokens[word]: [tokens[part] for part in parts] for word, parts in splits.items()}
    assert spelled == {"你好": ["你", "好"], "▁你好": ["你", "好"], "㐀𠀀": ["㐀", "𠀀"]}


@pytest.mark.parametrize("text", ["<s>", "a</s>b", "<|audio_start|>", "<unk>"])
def test_typed_control_tokens_stay_text(tokenizer, raw, text):
    ids = tokenizer.encode(text)
    assert not set(ids) & set(raw.get_added_tokens_decoder())
    assert "".join(map(raw.id_to_token, ids)) == "▁" + text


def test_the_map_is_built_on_first_use_and_once(standin, monkeypatch):
    builds, all_waiting = [], threading.Barrier(8)

    def slow_build(vocabulary):
        builds.append(threading.Event().wait(0.05))  # long enough for every other thread to arrive
        return build_split_map(vocabulary)

    def encode(_):
        all_waiting.wait()
        return len(tokenizer.encode("图书馆"))

    monkeypatch.setattr(module, "build_split_map", slow_build)
    tokenizer = Tokenizer(standin / "tokenizer.json")
    assert not builds
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(encode, range(8))) == [3] * 8
    assert len(builds) == 1


@pytest.mark.slow
def test_the_split_matches_the_makers_on_a_real_vocabulary():
    path = hf_hub_download("FacebookAI/xlm-roberta-base", "tokenizer.json")
    raw = PreTrainedTokenizerFast(tokenizer_file=path)
    makers = import_oracle().model.utils.mask_multichar_chinese_tokens(raw)
    text = "我们 中国的图书馆明天上午开门，欢迎 大家 visit 北京大学。今天天气真好 我 東京へ行きます"
    unsplit = raw.encode(text, add_special_tokens=False)
    assert Tokenizer(path).split(unsplit) == makers(text) != unsplit


def test_a_vocabulary_that_only_looks_released_gets_a_warning(standin, tmp_path, caplog):
    document = json.loads((standin / "tokenizer.json").read_bytes())
    vocabulary = document["model"]["vocab"]
    vocabulary.update({f"<filler{number}>": number for number in range(len(vocabulary), 73_448)})
    vocabulary["你好"], vocabulary["<filler23523>"] = 23_523, vocabulary["你好"]
    (tmp_path / "tokenizer.json").write_text(json.dumps(document))
    Tokenizer(tmp_path / "tokenizer.json")
    assert "SPEECH MAY BE GARBLED" in caplog.text
