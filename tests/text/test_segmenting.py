import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.support import split
from vox_tts.text.inline_markup import escape
from vox_tts.text.segment import MAX_MILLISECONDS, TextSegment
from vox_tts.text.segmenting import Segmenter
from vox_tts.text.writing_systems import join, milliseconds

SENTENCE = "The library opens at nine on every day of the week."  # 3.6 s


def segment(parts, by_sentence):
    segmenter = Segmenter(by_sentence=by_sentence)
    segments = []
    for part in [*parts, None]:
        retractions = segmenter.retractions
        more = segmenter.finish() if part is None else segmenter.feed(part)
        if segmenter.retractions > retractions:
            segments.clear()
        segments += more
    return segments


def texts(segments):
    return [part.text for part in segments]


def assert_ready_for_the_model(segments):
    for text in texts(segments):
        assert milliseconds(text) <= MAX_MILLISECONDS
        assert len(text) <= 400
        assert text == " ".join(text.split())
        assert text[0] not in "(（"
        assert any(map(str.isalnum, text))


@pytest.mark.parametrize(
    "marked",
    [
        "Add 2.5 cups, e.g. oats. |Then stir",
        "Dr. J. K. Lee paid 3.50 to the U.S. Army. |So did I. |See No. 5, etc. and more.",
        'He said "Go." |"Why?" she asked. |Well... maybe! |Yes?! |No.',
        "no capitals here. |none at all",
        "1. Mix it. |It was 20 °C. |It was 1984. |Fine",
        "Er kam am 3. Mai, z.B. Montag. |„Gut.“ |Ja",
        "« Oui ! » |Non. |¿Qué? |Nada",
        "他说：“好。”|然后走了！|真的？|对!|是……就这样。",
        "「はい。」と言った。|次です。",
        "안녕하세요. |반갑습니다.",
        "यह घर है। |वह कौन है?",
        "كيف حالك؟ |أنا بخير.",
        "Τι κάνεις; |Καλά.",
        "Это А. С. Пушкин. |Да.",
        "សួស្តី។ |អរគុណ។",
        "မင်္ဂလာပါ၊ နေကောင်းလား။ |ကောင်းပါတယ်။",
        "สวัสดีครับ |วันนี้ อากาศดี",
        "ມື້ນີ້ອາກາດດີຫຼາຍແລະຂ້ອຍຢາກໄປຕະຫຼາດ |ເຈົ້າໄປບໍ",
        "Say {A. B} and [wait. Now] go. |Fine",
    ],
)
def test_sentence_ends(marked):
    expected = [sentence.strip() for sentence in marked.split("|")]
    assert texts(segment(marked.replace("|", ""), by_sentence=True)) == expected


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Hello there. H", TextSegment("Hello there.", "sentence")),
        ("**Hello there.** *H", TextSegment("Hello there.", "sentence")),
        ("- Hello there.\nH", TextSegment("Hello there.", "sentence")),
        ("你好。我", TextSegment("你好。", "sentence")),
        ("Hello there\n\n", TextSegment("Hello there", "paragraph")),
        ("# Hello\n", TextSegment("Hello", "heading", opens_scene=True, chapter="Hello")),
        ("- One\n- T", TextSegment("One", "paragraph")),
        ("One.\n**Big** d", TextSegment("One.", "sentence")),
        ("第一章 开始\n", TextSegment("第一章 开始", "heading", opens_scene=True, chapter="第一章 开始")),
        ("~~~\nHello there. H", TextSegment("Hello there.", "sentence")),
        ("```sh\nls```\nHello there. H", TextSegment("Hello there.", "sentence")),
        ("> ```\n\nHello there. H", TextSegment("Hello there.", "sentence")),
    ],
)
def test_a_live_sentence_is_returned_at_the_next_letter(text, part):
    segmenter = Segmenter(by_sentence=True)
    assert segmenter.feed(text[:-1]) == []
    assert segmenter.feed(text[-1]) == [part]


@pytest.mark.parametrize(
    "text", ["word " * 200, "字" * 700, "[" + f"{SENTENCE} " * 10, "`" + f"{SENTENCE} " * 10], ids=lambda text: text[:4]
)
def test_live_text_does_not_wait_for_an_end_that_may_never_come(text):
    assert Segmenter(by_sentence=True).feed(text)


def test_a_parenthesis_is_dropped_across_segments():
    assert texts(segment(["Go. (One. Two (b).) End"], by_sentence=True)) == ["Go.", "One.", "Two (b).", "End"]


def test_sentences_are_packed_to_about_15_seconds():
    assert split(f"{SENTENCE} " * 11) == [
        TextSegment(" ".join([SENTENCE] * 4), "sentence"),
        TextSegment(" ".join([SENTENCE] * 4), "sentence"),
        TextSegment(" ".join([SENTENCE] * 3), "paragraph"),
    ]


@pytest.mark.parametrize(("first", "expected"), [(1, 4), (3, 3), (5, 5)])
def test_a_segment_ends_with_its_paragraph_when_it_is_full_enough(first, expected):
    segments = split(f"{SENTENCE} " * first + "\n\n" + f"{SENTENCE} " * 8)
    assert segments[0].text.count(SENTENCE) == expected


def test_a_long_sentence_is_cut_at_a_clause():
    clause = "then 1,000 people came to the library at 3:30 on that day,"
    segments = split(" ".join([clause] * 8))
    assert {part.ending for part in segments[:-1]} == {"clause"}
    assert all(text.endswith("day,") for text in texts(segments))


@pytest.mark.parametrize("unit", ["{K AE1 T} ", "[big sigh, then] ", "{ni3}", "e\u0301\u0323", "कि", "เก"])
def test_what_belongs_together_is_never_cut(unit):
    segments = split("abc" + unit * 300)
    assert len(segments) > 1
    assert "".join(text.replace(unit.strip(), "") for text in texts(segments)).strip() == "abc"


def test_han_without_punctuation_is_cut():
    text = "".join(chr(0x4E00 + index) for index in range(300))
    segments = split(text)
    assert "".join(texts(segments)) == text
    assert all(20 < len(part.text) < 90 for part in segments)


def test_digits_count_for_their_spoken_length():
    assert len(split("word " * 40)) == 1
    assert len(split("1984 " * 40)) > 3


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "9",
        "!",
        "?!",
        "\u0301",
        "[",
        "[a](",
        "{",
        "`",
        "*",
        "(",
        "<b ",
        "a. ",
        "\n",
        "\n```a b",
        "\n**a",
        " <b>",
        "【1†",
        "\x1b[",
        "<think>a</think>",
        " `a<think>`",
        "<tool_call a=",
        "<del>",
        "<s>a",
        "<![CDATA[",
        " ~~a",
        " ==a",
        " [1]",
        "［＃",
        "｜字",
        "ab-\n",
        "\ue200cite\ue202",
        "$a",
        "\\(",
        "$\\frac{a}{b}^{c}$ ",
        " *a",
    ],
)
def test_any_flood_gives_bounded_segments(unit):
    segments = split(f"Start{unit * (20_000 // len(unit))} end")
    assert_ready_for_the_model(segments)
    assert segments[0].text.startswith("Start")
    assert segments[-1].text.endswith("end")


@pytest.mark.parametrize(
    ("parts", "expected"),
    [
        (["One.", "", "Two."], "One. Two."),
        (["你好。", "“再见”", "了"], "你好。“再见”了"),
        (["はい", "そうです"], "はいそうです"),
        (["Hello.", "你好"], "Hello. 你好"),
        (["안녕.", "네"], "안녕. 네"),
        (["สวัสดี", "ครับ"], "สวัสดี ครับ"),
        ([], ""),
    ],
)
def test_join(parts, expected):
    assert join(parts) == expected


# fmt: off
FRAGMENTS = [
    *'aI1 .!?,:\n\r*_`~[](){}<>#|\\&"。，“”（好は…🍐\u200d\u0301\ufeff\0\u20e3\u3000',
    "word ", ". Next ", "**", "```", "http://a.b", "&amp;", "<br>", "](x)", "\n1. ", "\n- ", "\n\n", "ครับ ",
    "\n```", "\n```md\n", "~~~", "\n> ", "\n**a", "**:", "\x1b", "\x1b[3", "m", "【4†", "】", "<p>", "\n第一章",
    "]: /a", "<think>", "</think>", "$", "$$", "$x^2$", "\\(", "\\)", "\\[", "\\]", "\\frac", "<speak>",
    "---\na: b\n", "\n---\n", "字" * 40, "long words " * 9,
    "<tool_call>a</tool_call>", "<|end|>", "[THINK]a[/THINK]", " tag ", " [1]", "\ue200cite\ue202", "\ue201", "~~",
    "==", "<del>", "</del>", "<s>", "</s>", "ab-\ncd", "\xad", "｜", "字《じ》", "［＃", "］",
    "<![CDATA[", "]]>", "<x:p>", "<sup>", "</sup>", "$ x ", "\\boxed{", "\ue200entity\ue202", "\n[!NOTE]", "<|a|>",
]
# fmt: on
messy_texts = st.lists(st.sampled_from(FRAGMENTS), min_size=30, max_size=120).map("".join)
words = st.sampled_from(["the", "Library", "opens,", "nine.", "Why?", "1984.", "Dr.", "3.50", "**very**", "naïve"])
paragraphs = st.lists(st.lists(words, min_size=20, max_size=120).map(" ".join), min_size=1, max_size=4)


@given(messy_texts, st.booleans(), st.lists(st.integers(0, 600)))
def test_delivery_changes_nothing(text, by_sentence, cuts):
    places = [0, *sorted(cuts), None]
    parts = [text[places[index] : places[index + 1]] for index in range(len(cuts) + 1)]
    assert segment(parts, by_sentence) == segment(text, by_sentence) == segment([text], by_sentence)


@given(messy_texts, st.booleans())
def test_segments_are_ready_and_survive_a_second_cleaning(text, by_sentence):
    segments = segment([text], by_sentence)
    assert_ready_for_the_model(segments)
    for part in segments:
        assert texts(split(escape(part.text))) == [part.text]


@given(paragraphs, st.booleans())
def test_every_word_is_spoken_once_and_in_order(paragraphs, by_sentence):
    text = "\n\n".join(paragraphs)
    spoken = join(texts(segment([text], by_sentence)))
    assert [word.strip(".") for word in spoken.split()] == [word.strip(".*") for word in text.split()]


@given(paragraphs, st.integers(30, 80), st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_saved_file_equals_the_clean_text(paragraphs, width, line_end):
    paragraphs = [f"So {paragraph}" for paragraph in paragraphs]  # a bold line at the top would be a heading
    saved = "\ufeff" + "\n\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs)
    assert split(saved.replace("\n", line_end)) == split("\n\n".join(paragraphs))


@given(
    st.lists(
        st.sampled_from(["图书馆", "明天上午", "开门。", "好，", "他说“是！”", "はい", "2031年", "好……"]), min_size=40
    ),
    st.integers(5, 40),
)
def test_wrapped_chinese_equals_unwrapped(phrases, width):
    text = "".join(phrases)
    assert split("\n".join(text[start : start + width] for start in range(0, len(text), width))) == split(text)
