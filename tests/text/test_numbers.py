"""How each kind of number is read, and what is left for the model. The cases are model-written."""

import re

import pytest
from cn2an import cn2an
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.asr.normalizing import units
from vox_tts.text.numbers.chinese import CHINESE
from vox_tts.text.numbers.english import ENGLISH
from vox_tts.text.words import with_edits

IN_ENGLISH = {
    "1035 cans": "one thousand thirty five cans",
    "Only 2 may enter": "Only two may enter",
    "About 350 came; 50+ left.": "About three hundred fifty came; fifty plus left.",
    "pi is 3.14": "pi is three point one four",
    "a 2,000-year-old, 10,000-word text": "a two thousand year old, ten thousand word text",
    "the 3rd-largest of the 21st": "the third largest of the twenty first",
    "$18/hour": "eighteen dollars per hour",
    "-$20": "minus twenty dollars",
    "€4.50, £5.50, £0.01, $1.00": "four euros fifty, five pounds fifty, one penny, one dollar",
    "a $5 bill, the $20 you owe": "a five dollar bill, the twenty dollars you owe",
    "That's $5-$10 more": "That's five to ten dollars more",
    "$1.5 billion or $10k": "one point five billion dollars or ten thousand dollars",
    "~5 minutes, 10~15, 1.5B, 50/50": "about five minutes, ten to fifteen, one point five billion, fifty fifty",
    "10M users": "ten million users",
    "We counted 347.": "We counted three hundred forty seven.",
    "Dial 999 or 112": "Dial nine nine nine or one one two",
    "$5 to $10 million": "$5 to ten million dollars",
    "Plan A 5 kg": "Plan A five kilograms",
    "10-15% or 3%-5%": "ten to fifteen percent or three to five percent",
    "3-5 days, 1500-2000 words": "three to five days, one thousand five hundred to two thousand words",
    "-5°C, 1 kg, a 6 ft pole": "minus five degrees Celsius, one kilogram, a six foot pole",
    "2/3 of 1 1/2 cups": "two thirds of one and a half cups",
    "on May 5, 1984, and 5 May": "on May fifth, nineteen eighty four, and the fifth of May",
    "June 3-7 or 12/25/2020": "June third to seventh or the twenty fifth of December twenty twenty",
    "In 1905, from 1990-1995": "In nineteen oh five, from nineteen ninety to nineteen ninety five",
    "the 2020 election, in her 30s": "the twenty twenty election, in her thirties",
    "We left at 9 a.m. It was cold.": "We left at nine a.m. It was cold.",
    "at 3:05, at 3:00, 9:30pm": "at three oh five, at three o'clock, nine thirty PM",
    "It is 5 km away, and 6 ft tall": "It is five kilometers away, and six feet tall",
    "We need 347 chairs": "We need three hundred forty seven chairs",
    "Call 911": "Call nine one one",
    "Call 300 customers": "Call three hundred customers",
    "Your PIN is 0042.": "Your PIN is zero zero four two.",
    "(555) 123-4567": "five five five, one two three, four five six seven",
}
LEFT_IN_ENGLISH = """
    In May 5 people died | in 1500 cases | We sold 1984 tickets | Room 101 | Boeing 747 jets | the 911 call | 90210
    1600 Pennsylvania Avenue | 555-1234 | 02134 | John 3:16 | a ratio of 1:20 | won 3-2 | 7-11 | 5 ft. 3 in. tall
    100 m | the 30s timeout | 5G | 5g | 3M | 4K monitors | Python 3.11 | at 3.30 | v1.2 | 17.0.1 | on 3/4 a storm
    24/7 | 3/4/2020 | 10 000 | 5 - 3 | COVID-19 | No. 5 | 1,5 | $5 USD | $5.50-10 | the $5 left | ¥500
    The call was 250 dB | {ni3} [1] | ٣
    A $1.5 billion-dollar deal | ₹5 lakh | $10 grand | sells $20 bills | a new $40 million stadium | 401k plans
    1.5M saline | a 2-3 defeat leaves | trailing 0–1 | Step 1 - 200 g | on June 3 - 20 people | In March 2 of them left
    It returns 404 errors | chmod 755 | be there at 530 | A 3080 runs games | my phone is 2125551200 | upgrade to 3.10
    Python 3.10+ | head -80123 | in 1024 byte blocks | a width of 1920 | up to 1850 a month | in 1200 adult patients
    mix at 1:10 | 1 ½ cups | a 27" screen, a 5' pole | 5! is | rgb(255,255,255) | I give it 4/5 a day later
    the 737 planes | 1099 forms | our new 320 trainers | two 4090 boards | Send 1040 tax returns | 18650 cells
    35mm film | Use 9 mm bolts | 500 ml bottles | Dial *#06# now
"""
IN_CHINESE = {
    "5月2日，第2名，2楼，2年级": "五月二日，第二名，二楼，二年级",
    "2个月，2到3天，1-2次，22000元": "两个月，两到三天，一到两次，两万二千元",
    "第1、2名，2分之1，2比1": "第一、二名，二分之一，二比一",
    "10-15%，3%-5%，0.5%": "百分之十到十五，百分之三到百分之五，百分之零点五",
    "8点-17点，2点05分": "八点到十七点，两点零五分",
    "下午3:30，9:00-17:00": "下午三点三十分，九点到十七点",
    "可以8:30到，以21:19获胜": "可以八点三十分到，以二十一比十九获胜",
    "5000年历史，120年历史，工作了23年": "五千年历史，一百二十年历史，工作了二十三年",
    "2028至2031年，2020-2023年": "二零二八至二零三一年，二零二零到二零二三年",
    "2024 年 05 月，90年代": "二零二四 年 五 月，九十年代",
    "4500mAh，气温-5℃，2kg": "四千五百毫安时，气温零下五摄氏度，两千克",
    "大约1/3的人": "大约三分之一的人",
    "验证码是482913，起码300": "验证码是四八二九一三，起码三百",
    "拨打120或13812345678": "拨打幺二零或幺三八幺二三四五六七八",
    "增长3到5%，售价1999元，5.5级": "增长百分之三到五，售价一千九百九十九元，五点五级",
    "在10年内，发表2篇，2000年的古树": "在十年内，发表两篇，两千年的古树",
    "成立10年了，10到15年": "成立十年了，十到十五年",
    "保修2年，2年后，第2年，1/3的人，减少了1/4": "保修两年，两年后，第二年，三分之一的人，减少了四分之一",
    "¥3万，$5，2.5万": "三万元，五美元，二点五万",
}
LEFT_IN_CHINESE = """
    歼-20 | 130/85mmHg | 2层 | 2000年前 | 2023年历史新高 | 98年出生 | 公元618年 | 21:19 | 打110报警 | 985高校 | 302室
    3.15晚会 | 5G网络 | ¥500日元 | 1，000人 | 2024台北 | G1234次 | 1461次列车 | 5/1放假 | 1+1=2 | 1.2.3 | 2-1 | {zhong4}
    图2分析了 | 如图1-2所示 | iPad 2只卖 | 404页面 | 863项目 | 90后 | 85折 | 9·11事件 | QQ号是123400 | 2024元旦
    15年毕业 | 到了23年 | 到2100年 | 历经1350年风雨 | 时间是2024.5 | 成绩是2:05 | 到了5/20 | 128g内存 | 港币$50
    贞观2年 | 令和 2 年 | 康熙1-2年 | 3/8的活动 | 参加了5/6的会议 | 我们约3/8见 | 3/8左右出发
    输入*#06#查询 | 拨打＊＃21＃ | 贞观2年的事 | 开元2年左右
"""
GRAMMARS = {"en": ENGLISH, "zh": CHINESE}


def spell(grammar, text):
    return with_edits(text, grammar.spellings(text))


@pytest.mark.parametrize(
    ("language", "text"), [*(("en", text) for text in IN_ENGLISH), *(("zh", text) for text in IN_CHINESE)]
)
def test_a_number_whose_kind_is_certain(language, text):
    assert spell(GRAMMARS[language], text) == (IN_ENGLISH | IN_CHINESE)[text]


@pytest.mark.parametrize(("language", "texts"), [("en", LEFT_IN_ENGLISH), ("zh", LEFT_IN_CHINESE)], ids=GRAMMARS)
def test_a_number_in_doubt_is_left(language, texts):
    texts = [text.strip() for text in re.split(r"[|\n]", texts)]
    assert [spell(GRAMMARS[language], text) for text in texts] == texts


PARTS = [*'0123456789 .,:/-~$¥%°()"\\{}[]a好年月点第٣²\0', "00", "19", "May ", " the ", "kg", "th", " cats", "Call "]


@given(st.lists(st.sampled_from(PARTS), max_size=30).map("".join), st.sampled_from([ENGLISH, CHINESE]))
def test_only_whole_numbers_change(text, grammar):
    kept, position = [], 0
    for start, end, words in grammar.spellings(text):
        assert re.search("[0-9]", text[start:end])
        assert not re.search("[0-9]", words)
        assert not re.search(r"\d", text[start - 1 : start] + text[end : end + 1])
        kept.append(re.escape(text[position:start]))
        position = end
    assert re.fullmatch(r"[^0-9]+".join([*kept, re.escape(text[position:])]), spell(grammar, text))


amounts = st.lists(st.sampled_from("00012389"), min_size=1, max_size=12).map(lambda digits: int("".join(digits)))


@given(amounts.filter(lambda amount: amount > 1))
def test_a_spelled_number_parses_back(amount):
    english, chinese = spell(ENGLISH, f"{amount:,} cats"), spell(CHINESE, f"共{amount}人")
    assert not re.search("[0-9]", english + chinese)
    assert units(english, "en") == [str(amount), "cats"]  # by Whisper's normalizer
    assert cn2an(chinese[1:-1], "normal") == amount


@pytest.mark.parametrize(
    "unit", ["1", "1 ", "1,", "1-", "a", "a1", "$1 ", "2到", "1年", "May 1 ", "{", "(555) ", "1:1 - "]
)
@pytest.mark.parametrize("grammar", GRAMMARS.values(), ids=GRAMMARS)
def test_a_number_is_judged_by_its_near_neighbours_alone(grammar, unit):
    """Which is what makes the time linear."""
    before, after = (spell(grammar, unit * count) for count in (100, 2_000))
    assert (before[:40], before[-40:]) == (after[:40], after[-40:])
