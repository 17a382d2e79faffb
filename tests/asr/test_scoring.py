import jiwer
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from vox_tts.asr.scoring import DiffSpan, score

LANGUAGES = st.sampled_from([None, "en", "zh", "ja", "de"])
AWKWARD = "one hundred point and minus double $ % . , 0 1 ٣ ½ 十 万 两 零 点 [ ] { } ( ) 車 ก ั 's"
TEXTS = st.text() | st.lists(st.sampled_from([*AWKWARD.split(), " ", " "])).map("".join)
WORDS = st.lists(st.sampled_from(["cat", "dog", "river", "green"]), min_size=1).map(" ".join)


@pytest.mark.parametrize(
    ("language", "text", "heard"),
    [
        ("zh", "这辆车很干净", "這輛車很乾淨"),
        ("zh", "他看着我。", "他看著我"),
        ("zh", "二零三一年", "2031年"),
        ("zh", "两千零三十一个人", "2,031个人"),
        ("zh", "三百五，还有十七万", "350还有17万"),
        ("zh", "涨了百分之三十五点五", "涨了35.5%"),
        ("zh", "定在2031-04-17。", "定在二〇三一年四月十七日"),
        ("zh", "我用 GitHub 写 Python。", "我用git hub写ｐｙｔｈｏｎ"),
        ("zh", "气温是-5℃。", "气温是零下五度"),
        ("zh", "气温是3-5℃。", "气温是3 5摄氏度"),
        ("zh", "一共12000人。", "一共1.2万人"),
        ("zh", "十三点零五亿", "13.05亿"),
        ("zh", "现在是3:00。", "现在是三点"),
        ("zh", "价格是25.00。", "价格是二十五"),
        ("en", "OK.", "Okay."),
        ("zh", "他很{zhong4}。", "他很重"),
        ("en", "Twenty-five cats.", "25 cats"),
        (None, "It costs $3.50.", "It costs three dollars and fifty cents."),
        ("en", "Dr. Lee isn’t here at 3:30.", "Doctor Lee is not here at 3.30"),
        ("en", "The weather (cold) is bad.", "The weather, cold, is bad."),
        ("en", "[laughing] My {K AE1 T} is here.", "Ha ha ha! My cat is here."),
        ("en", "[sigh] Well then.", "Well then. [Music]"),
        ("en", "My favourite theatre is grey, I realise.", "My favorite theater is gray, I realize."),
        ("en", "1, 2, 3, go.", "One, two, three, go."),
        ("ko", "잘 지내세요?", "잘지내세요"),
        ("ar", "مَرْحَبًا", "مرحبا"),
    ],
)
def test_another_spelling_of_the_same_speech_has_no_errors(language, text, heard):
    result = score(text, heard, language)
    assert result.length > 0
    assert result.errors == 0


@pytest.mark.parametrize(
    ("language", "text", "heard", "errors", "length", "unit"),
    [
        ("en", "The cat sat down.", "The hat sat.", 2, 4, "words"),
        ("en", "twenty-five cats", "35 cats", 1, 2, "words"),
        ("en", "It is 3.5 long.", "It is 35 long.", 1, 4, "words"),
        ("en", "The weather (cold) is bad.", "The weather is bad.", 1, 5, "words"),
        ("en", "[sigh] Well then.", "Well then, go away.", 2, 2, "words"),
        ("en", "[sigh] Go.", "La la la la la la go.", 2, 1, "words"),
        ("zh", "这辆车很干净", "这辆车很安静", 2, 6, "characters"),
        ("zh", "二零三一年", "2041年", 1, 5, "characters"),
        ("zh", "我用 Python 写", "我用 Java 写", 1, 4, "characters"),
        ("ja", "がっこうへ", "かっこうへ", 1, 5, "characters"),
        ("th", "ดีมาก", "ดูมาก", 1, 4, "characters"),
        ("hi", "मेरा दिल", "मेरा दाल", 1, 2, "words"),
        (None, "मेरा दिल", "मेरा दुल", 1, 2, "words"),
        ("de", "schon gut", "schön gut", 1, 2, "words"),
    ],
)
def test_other_speech_has_errors(language, text, heard, errors, length, unit):
    result = score(text, heard, language)
    assert (result.errors, result.length, result.unit) == (errors, length, unit)


def test_the_difference_holds_both_texts_in_order():
    assert score("The cat sat down.", "A cat sat.").difference == (
        DiffSpan(("the",), ("a",), 1),
        DiffSpan(("cat", "sat"), ("cat", "sat"), 0),
        DiffSpan(("down",), (), 1),
    )


@given(TEXTS, LANGUAGES)
@example("9" * 5000, "en")
@example("9" * 5000 + "万" * 5000, "zh")
@example("\ud800\0車", "zh")
def test_any_text_matches_itself_and_not_silence(text, language):
    assert score(text, text, language).errors == 0
    unheard = score(text, "", language)
    assert unheard.errors == unheard.length


@given(WORDS, WORDS)
def test_plain_words_score_as_jiwer_has_it(text, heard):
    assert score(text, heard, "en").error_rate == pytest.approx(jiwer.wer(text, heard))


@given(st.integers(1, 9999))
def test_a_chinese_number_equals_its_digits(number):
    places = zip(f"{number:04}", ["千", "百", "十", ""], strict=True)
    spelled = "".join("零一二三四五六七八九"[int(digit)] + place * (digit != "0") for digit, place in places)
    spelled = spelled.strip("零").replace("零零", "零")
    assert score(f"有{spelled}人", f"有{number}人", "zh").errors == 0
    assert score(f"有{spelled}人", f"有{number + 1}人", "zh").errors > 0
