"""The example texts under Speak."""

from typing import NamedTuple


class Example(NamedTuple):
    """One of the buttons that fill in the text and the style."""

    label: str
    languages: set[str]  # that the model must speak
    text: str
    style: str = ""


EXAMPLES = [
    Example("Greeting", {"en"}, "Good morning, everyone. Today is a beautiful day to learn something new."),
    Example(
        "Markdown", {"en"}, "## Shopping\n\n- **Three** ripe pears 🍐\n- A loaf from [the bakery](https://example.com)"
    ),
    Example(
        "Story", {"en"}, "The lighthouse keeper lit the lamp, and waited for the ships to come home.", "A calm old man"
    ),
    Example("Pauses", {"en"}, "And the winner is [pause:2s] the lighthouse keeper. [pause:500ms] Well done!"),
    Example(
        "Two voices",
        {"en", "zh"},  # a model that has both has many voices too
        "[voice:onyx] Who goes there? [voice:nova] Only me. [voice:default] And the door swung open.",
    ),
    Example("你好", {"zh"}, "你好，这是一个测试程序。"),
    Example("故事", {"zh"}, "雨停了，小镇的灯一盏一盏亮了起来。", "温柔的女声，语速稍慢"),
    Example("中英混合", {"en", "zh"}, "明天下午的 meeting 改到三点，记得带上你的 laptop。"),
]


def is_users_own(words: str) -> bool:
    """Return whether a box holds something that the user typed, and not nothing or part of an example."""
    if not words.strip():
        return False
    return all(words not in (example.text, example.style) for example in EXAMPLES)
