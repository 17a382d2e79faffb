"""The cases that run when no file is given."""

from collections.abc import Iterator

from vox_serving.roundtrip.cases import Case

_REFERENCE = "This recording is a sample of my voice. I am speaking calmly and clearly, at my usual pace."

_TEXTS = {
    "english": ("en", "Good morning, everyone. Today is a beautiful day to learn something new."),
    "chinese": ("zh", "你好，这是一个测试程序。"),
    "mixed": ("zh", "我今天用 Python 写了一个程序，然后用 email 发给了朋友。"),
    "numbers-en": (
        "en",
        "The town has 450 houses, and twenty-five of them are for sale. Prices rose by 12% last year.",
    ),
    "numbers-zh": ("zh", "会议定在2031年4月17日，一共有三百五十人参加。"),
    # Over 30 s each: several segments for the server, and more than one window for Whisper.
    "long-en": (
        "en",
        "The ferry left the harbor just after sunrise, carrying a few farmers and a box of letters. For the first "
        "hour the water was calm, and the children counted the birds that followed the boat. Then the wind turned, "
        "and heavy clouds came over the mountains. The captain asked everyone to go inside, where the cook was "
        "already making soup. Nobody spoke much while the rain beat against the windows. By noon the storm had "
        "passed, and the island lay ahead of them, green and bright. An old woman was waiting on the beach with "
        "her dog. She had not seen her brother for many years, but she knew him at once.",
    ),
    "long-zh": (
        "zh",
        "星期六的早上，天气非常好，我和家人一起去城外爬山。路上的车不多，我们很快就到了山下。"
        "开始的时候，大家都走得很快，一边走一边聊天。到了中午，孩子们有点累了，我们就在一棵大树下面休息，吃了一些水果和面包。"
        "下午，我们终于到了山顶，从那里可以看到整个城市。回家以后，每个人都说，下个月还想再去一次。",
    ),
}


def _cases() -> Iterator[Case]:
    """Yield each text plain and cloned, whole and streamed."""
    for name, (language, text) in _TEXTS.items():
        for voice, ref_text in (("plain", None), ("cloned", _REFERENCE)):
            yield Case(f"{name}/{voice}/whole", text, language, ref_text=ref_text)
            yield Case(f"{name}/{voice}/streamed", text, language, ref_text=ref_text, stream=True)


CASES = list(_cases())
