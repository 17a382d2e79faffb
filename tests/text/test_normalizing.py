import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from vox_tts.errors import InvalidRequestError
from vox_tts.text.normalizing import Normalizer, check_available, covers
from vox_tts.text.segment import TextSegment

SPELLED = [
    ("会议定在2031-04-17。", "会议定在二零三一年四月十七日。"),
    ("他很{zhong4}，有3个[sigh]。", "他很{zhong4}，有三个[sigh]。"),
    ("這裡有3個小孩兒，啊，呃，哪儿？“Hello”！", "這裡有三個小孩兒，啊，呃，哪儿？“Hello”！"),
    ('我用 GPT-4 写了 "100" 行', '我用 GPT-4 写了 "一百" 行'),
    ("他花了¥1,200。", "他花了一千二百元。"),
    ("I have 12 cups.", "I have twelve cups."),
    ("It costs $3.50.", "It costs three dollars and fifty cents."),
    ("It costs $0.01.", "It costs one cent."),
    ("The {K AE1 T} ate 3 fish [sigh] today.", "The {K AE1 T} ate three fish [sigh] today."),
    ('Dr. Lee doesn\'t say "2 cats" in C#.', 'Dr. Lee doesn\'t say "two cats" in C#.'),
    ("It was built in the 1990s.", "It was built in the nineteen nineties."),
    ("It grew in the 1900s and the 2000s.", "It grew in the nineteen hundreds and the two thousands."),
    ("Read pages 10-20 on 2031-04-17.", "Read pages ten to twenty on the seventeenth of April twenty thirty one."),
    ("比分3:2，3-5天", "比分三比二，三到五天"),
    ("比分3:2,3-5天", "比分三比二,三到五天"),
    ("They sold 1000 of them.", "They sold one thousand of them."),
    ("They sold 1,200 or 21,000.", "They sold one thousand two hundred or twenty one thousand."),
    ("The word 你好 has 2 characters in it.", "The word 你好 has two characters in it."),
]


def normalize(text, language):
    return Normalizer(language)(TextSegment(text, "sentence")).text


@pytest.mark.parametrize(("text", "expected"), SPELLED)
def test_chinese_and_english_need_no_hint(text, expected):
    assert normalize(text, None) == normalize(text, "auto") == expected


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Wir haben 12 Tassen.", "de"),
        ("J'ai 12 tasses.", "fr"),
        ("Tengo 12 tazas.", "Spanish"),
        ("Ik heb 12 kopjes.", "nl"),
        ("У меня 12 чашек.", "ru"),
        ("会議は3時です。", "ja"),
        ("合計300円", "ja"),
        ("컵이 12개 있어요.", "ko"),
        ("他很{zhong4}。", "zh"),
        ("12", "de"),
    ],
)
def test_other_text_is_left_alone(text, language):
    assert normalize(text, None) == normalize(text, language) == text


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("12", "en_US", "twelve"),
        ("12", "zh-CN", "十二"),
        ("I have 12 cups.", "de", "I have 12 cups."),
        ("会議は3時です。", "zh", "会議は3時です。"),
        ("我有12个杯子。", "en", "我有十二个杯子。"),
    ],
)
def test_a_hint_counts_unless_the_script_denies_it(text, language, expected):
    assert normalize(text, language) == expected


def test_covered_hints():
    assert all(map(covers, ["zh", "zh-CN", "en_US", "English", " Chinese ", "auto", "", " "]))
    assert not any(map(covers, ["de", "ja-JP", "French", "enm"]))


def test_threads_get_their_own_answers():
    texts, expected = zip(*SPELLED * 3, strict=True)
    with ThreadPoolExecutor(4) as pool:
        assert tuple(pool.map(normalize, texts, [None] * len(texts))) == expected


@pytest.mark.parametrize("package", ["cn2an", "py3langid", "unicode_rbnf"])
def test_a_missing_extra_is_named(monkeypatch, package):
    check_available()
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InvalidRequestError, match=r"pip install 'vox-tts\[text\]'") as caught:
        check_available()
    assert caught.value.param == "normalize"
