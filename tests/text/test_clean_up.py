import pytest

from helpers.support import split
from vox_tts.text.inline_markup import escape
from vox_tts.text.segmenting import Segmenter

PLAIN = [
    "Hello 你好，this is 一个测试",
    "Good evening, world.",
    "图书馆明天上午开门。",
    "0.5",
    "2.7",
    "3",
    "3.",
    "1984.",
    "Hi.",
    '“Ｆｕｌｌ width”, ﬁne ½ and it’s "straight"…',
    "Keep it < 5 and the load > 2.",
    "2 * 3 * 4",
    "2*3*4",
    "2**3 is (1+1)*(2+2), and a*b*c",
    "长*宽",
    "a 5* hotel has *.txt files",
    "snake_case and snake__case_too",
    "C# is #1",
    "#1",
    "-5 degrees",
    ">5 people",
    "a<b and c>d",
    "20 °C, ~3 km",
    "© 2031 AT&T &notes;",
    r"C:\Users\me",
    "a | b",
    "m[i][j] and [1][2]",
    "[Alice]: Hello",
    "他很{zhong4}。",
    "The {K AE1 T} sat. [laughing] Oh [sigh][laughing] well",
    "an [unclosed bracket. And {another. And more",
    "Awww. Write to me@example.com",
    "می\u200cخواهم",
    "क्\u200dष",
    "[Note]: #1 priority is safety.",
    "[Note]: #1",
    "Use the <div> element, not <p>.",
    "<div> is a block, as are <ul>, <ol> and <li>",
    "使用<div>标签",
    "[laughs](softly)",
    "【注意】【1】别忘了",
    "Dial *67 first, then *69.",
    "Dial *#06# or *72*5551234#",
    "Pass *args to it. Then char *p is free.",
    "$5 and $10",
    "It costs $5-$10, or 20$. $HOME/$USER is $$ and US$5 is A$7",
    "价格是$5，不是10$。",
    "Use the <think> tag, or the <speak> element.",
]


def spoken(text):
    return " ".join(part.text for part in split(text, layout="plain"))


@pytest.mark.parametrize("text", PLAIN)
def test_plain_text_is_unchanged(text):
    assert [part.text for part in split(text)] == [text]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("## Plan: **buy** pears 🍐", "Plan: buy pears"),
        ("# One #\nTwo", "One. Two"),
        ("# C#\nTwo", "C#. Two"),
        ("One\n===\nTwo\n---\nThree", "One. Two. Three"),
        ("One\n\n* * *\n\nTwo", "One. Two"),
        ("**One**\nTwo", "One. Two"),
        ("One  \nTwo\\\nThree", "One. Two. Three"),
        ("Buy:\n- eggs\n  * brown\n+ milk\n• tea", "Buy: eggs. brown. milk. tea"),
        ("- [ ] eggs\n- [x] milk", "eggs. milk"),
        ("Steps\n1. Mix\n2. Bake\n   well\n3) Eat", "Steps. 1. Mix. 2. Bake well. 3) Eat"),
        ("Pros:\n✅ Fast\n✅ Small", "Pros: Fast. Small"),
        ("He said\n> one\n> two\n>\n> > three", "He said. one two. three"),
        ("| Fruit | Price |\n|:--|--:|\n| Pear | 3 |\n| a \\| b | ✅ |", "Fruit, Price. Pear, 3. a | b"),
        ("| 水果 | 价格 |\n|---|---|\n| 梨 | 3 |", "水果，价格。梨，3"),
        ("Run:\n```sh\nls -l\n\n# all\n```\nDone", "Run: Done"),
        ("Run:\n~~~sh\nls\n~~~\nDone", "Run: Done"),
        ("**Price**: $5\n**Size**: 3 kg\n**Colour:** deep\nred", "Price: $5. Size: 3 kg. Colour: deep red"),
        ("It is\n**very** good and\n**cheap**", "It is very good and cheap"),
        ("第一章 开始\n天亮了。", "第一章 开始。天亮了。"),
        ("第一章讲的是\n天亮。", "第一章讲的是天亮。"),
        ("Chapter 1\nIt began.\nPart Two: The End\nIt ended.", "Chapter 1. It began. Part Two: The End. It ended."),
        ("Chapter 1 is about\nJohn.", "Chapter 1 is about John."),
        ("Steps\n1️⃣ Boil water\n2️⃣ Add tea", "Steps. 1 Boil water. 2 Add tea"),
        ("Run:\n````md\n```\nls\n```\n````\nDone", "Run: Done"),
        ("- Run:\n  ```\n  ls\n  ```\n- Done", "Run: Done"),
        ("```ls``` lists\n\nfiles", "ls lists. files"),
        ("One.\n\n~~~\n\nTwo.", "One. Two."),
        ("    Indented prose.\n\n\tMore.", "Indented prose. More."),
        ("\u3000\u3000第一章\n\u3000\u3000天亮了。", "第一章。天亮了。"),
        ("# शीर्षक\nपाठ", "शीर्षक। पाठ"),
        ("# 安装 Python\n很简单", "安装 Python。很简单"),
    ],
)
def test_structure(text, expected):
    assert spoken(text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("*a* _b_ **c** __d__ ***e*** ~~f~~ un**believ**able", "a b c d e unbelievable"),
        ("It is *so. Very so.* And **this. Too.** Yes", "It is so. Very so. And this. Too. Yes"),
        ("这是**“重点”**，也是*难点*。**注意：**别忘了。**好。**对", "这是“重点”，也是难点。注意：别忘了。好。对"),
        ("**2*3** is 6", "2*3 is 6"),
        ("Use `a_b *c*. D` or ``x`y``", "Use a_b *c*. D or x`y"),
        ("An `unclosed span. It goes on", "An unclosed span. It goes on"),
        (r"\*a\* \[b\](c)", "*a* [b](c)"),
        ("a &amp; b&nbsp;&lt;i&gt; &#233;&#x1F350;", "a & b <i> é"),
        ('a<br>b <b>c</b> <a href="x. Y">d</a><!-- e. F -->', "a. b c d"),
        ("Fact[^1].\n\n[^1]: Source", "Fact. Source"),
        ('See [the **docs**. Now](https://a.b/c_(d) "Title").', "See the docs. Now."),
        ('See [the docs][1].\n\n[1]: https://a.b "Title"', "See the docs."),
        ("[![A pear](pear.png)](https://a.b) ![](b.png) here", "A pear here"),
        (f"A ![pear](data:image/png;base64,{'AbC+/' * 2000}) here", "A pear here"),
        ("Go (https://a.b/c?d=1&e) to www.a.b, or <http://a.b>. Now", "Go (a.b) to a.b, or a.b. Now"),
        ("访问https://a.b/c了解更多。", "访问a.b了解更多。"),
        ("a 👨‍👩‍👧 b 🇩🇪 c #️⃣ d 👍🏽 e❤️f 🎉!", "a b c d e f!"),
        ("1️⃣ Boil water for 🔟 minutes", "1 Boil water for 10 minutes"),
        ("ดูที่ https://example.comแล้วกลับมาใหม่", "ดูที่ example.comแล้วกลับมาใหม่"),
        ("주소 https://example.com에서 보세요", "주소 example.com에서 보세요"),
        ("访问https://a.b(很快)", "访问a.b(很快)"),
        ("[Alice]: www.foo.com is down", "[Alice]: foo.com is down"),
        ('[a]: /a.md\n[b]: <https://a.b>\n"Yes"', '"Yes"'),
        ("<div>\n<p>One. Two</p>\n<ul> <li>a <b>b. C</b> <br> d</li></ul>\n</div>", "One. Two. a b. C. d"),
        ("这是<b>重点</b>。", "这是重点。"),
        ("[a](#b) [c](d.md) [e](/f) [g](mailto:h)", "a c e g"),
        ("\x1b[1;32mPass\x1b[0med\x1b(B\x1b[m.\r\x1b[K\nNext \x1b[3", "Passed. Next [3"),
        ("It is so【4:0†source】. Yes.【12†My notes. Final.pdf】 No", "It is so. Yes. No"),
        ("好🎉的", "好的"),
        ("Acme™ and Bolt®.", "Acme and Bolt."),
        ("\ufeffze\u200bro soft\u00adly one\0two a\u200db\x07", "zero softly one two ab"),
        ("a \t\u00a0 b", "a b"),
        ("Index" + "." * 40 + "5", "Index...5"),
        ("It was in\n1984. Then\r\nit\rended.", "It was in 1984. Then it ended."),
        ("图书馆在\n2031\n年开门，\n欢迎。", "图书馆在2031年开门，欢迎。"),
        ("号码：\n12\n34", "号码：12 34"),
        ("(Quietly) he left (again).", "Quietly he left (again)."),
        ("**（注意）**别忘了", "注意别忘了"),
        ("((a)b) c", "a b c"),
        ("Visit https://example.org/docs for more.", "Visit example.org for more."),
        ("At HTTPS://me:secret@www.Example.org:8080/a?b=c@d, `ftp://a.b/c`.", "At Example.org, a.b."),
        ("[https://a.b/c](https://a.b/c) and http:///x", "a.b and"),
        ("*3 things* and *$5*. *He smiled.", "3 things and $5. He smiled."),
        ('<speak>Hi <say-as interpret-as="characters">ABC</say-as></speak>', "Hi A B C"),
        (
            '<?xml version="1.0"?>\n<speak version="1.0"\n xml:lang="en-US"> one<break time="1.5s"/>two. '
            "<prosody rate='slow'><s>Three</s><s>Four</s></prosody> <mark name=\"a\"/>"
            '<mstts:express-as style="sad">five</mstts:express-as></speak>',
            "one two. Three. Four. five",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_markup(text, expected):
    assert spoken(text) == expected


@pytest.mark.parametrize(
    ("text", "expected", "skipped"),
    [
        ("A\n```sh\nls\n\npwd\n```\nB", "A. B", 2),
        (
            "He left.\n\n~~~\nNext morning she woke.\n\nLater.\n~~~\nEnd",
            "He left. Next morning she woke. Later. End",
            0,
        ),
        ("Part One\n~~~~~~~~\nIt was a dark night.", "Part One. It was a dark night.", 0),
        ("~~~ Later\nOne\n~~~\nTwo", "Later. One. Two", 0),
        (
            "Steps:\n1. ```bash\n   ls\n   ```\n2. Then open the file.\n\nThat is all.",
            "Steps: 1. 2. Then open the file. That is all.",
            1,
        ),
        ("- Run: ```bash\n  ls\n  ```\n- Then open it.", "Run: Then open it.", 1),
        ("- Run: ```\n  ls\n  ```\n- Then: ```\n  pwd\n  ```\n- Done", "Run: Then: Done", 2),
        ("Run this:\n```bash\nls -l```\nThen you are done.", "Run this: Then you are done.", 1),
        ("```markdown\n# Use\n```bash\nls\n```\n```\nProse.\n```\nls\n```\nEnd", "Prose. End", 5),
        ("> ```\n> ls\n\nAfter the quote.\n```\npwd\n```", "ls. After the quote.", 1),
        ("A\n```py\nprint(1)```\nB", "A. B", 1),
        ("> ```\n> ls\n>\n> ```\nAfter", "After", 1),
        ("A\n```sh\nls\n\n# Never\nclosed", "A. ls. Never. closed", 0),
        ("A\n```\nProse.\n```sh\nls\n```\nB", "A. Prose. B", 1),
        ("```Hello there\nfriend", "Hello there. friend", 0),
        ("Type ```\nand go on.\n```\nls\n```", "Type and go on.", 1),
    ],
)
@pytest.mark.parametrize("deliver", [list, lambda text: [text]], ids=["by character", "whole"])
def test_only_code_whose_fence_closes_is_left_out(text, expected, skipped, deliver):
    segmenter = Segmenter(layout="plain")
    segments = [part for part in deliver(text) for part in segmenter.feed(part)] + segmenter.finish()
    assert [part.text for part in segments] == [expected]
    assert segmenter.skipped_lines == skipped


@pytest.mark.parametrize("text", ["", " \n", "---", "🍐", "...", "<think>a</think>", "```\ncode\n```", "\u200b\u0301"])
def test_nothing_to_speak(text):
    assert split(text) == []


@pytest.mark.parametrize(
    "text",
    [
        *PLAIN,
        "# a",
        "- a",
        "• a",
        "> a",
        "| a |",
        "a【4:0†b】",
        "```a",
        "<think>a</think> $a$ $$b$$ \\(c\\) \\[d^2\\]",
        "*a* `b` [c](d) <br> &amp; \\* http://a.b www.a.b",
    ],
)
def test_escaped_text_is_spoken_as_it_stands(text):
    assert spoken(escape(text)) == text
