"""What chat models and typists write that is not for the ear, whole and live."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.humming import Humming
from helpers.scripted import serving
from helpers.sockets import talk
from vox_tts import Synthesizer
from vox_tts.text.inline_markup import escape
from vox_tts.text.live import LiveText
from vox_tts.text.reasoning import CUT_OFF, NEVER_OPENED
from vox_tts.text.segmenting import Segmenter, WholeText
from vox_tts.text.structure import Prose, Section

BLOCKS = [
    "<think>PIN.</think>",
    '<THINKING mode="deep">\nPIN.\n\n```\nPIN.</Think >',
    "[THINK]PIN[/THINK]",
    "◁think▷PIN◁/think▷",
    "<|begin_of_thought|>PIN<|end_of_thought|>",
    "<|START_ACTION|>PIN<|END_ACTION|>",
    "<|channel>thought PIN<channel|>",
    "<|channel|>analysis<|message|>PIN<|end|><|start|>assistant<|channel|>final<|message|>",
    '<tool_call>{"name": "PIN"}</tool_call>',
    '<tool_call name="PIN"/>',
    "<|tool_call>call:PIN<tool_call|>",
    '<minimax:tool_call><invoke name="PIN"></invoke></minimax:tool_call>',
    "<function=PIN>{}</function>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>PIN<｜tool▁call▁end｜>PIN<｜tool▁calls▁end｜>",
    "<|tool_calls_section_begin|>PIN<|tool_calls_section_end|>",
    "<|python_tag|>PIN()<|eom_id|>",
    "<tool_response>PIN</tool_response>",
]


def by_character(text):
    segmenter = Segmenter()
    segments = [segment for character in text for segment in segmenter.feed(character)] + segmenter.finish()
    return " ".join(segment.text for segment in segments)


@pytest.mark.parametrize("block", BLOCKS)
def test_reasoning_and_tool_calls_are_not_spoken(block):
    text = f"Checking. {block}It is {block} noon."
    whole = WholeText(text)
    assert whole.spoken == by_character(text) == "Checking. It is noon."
    assert not whole.marks.warnings


@given(st.lists(st.sampled_from(BLOCKS), min_size=1, max_size=3), st.sets(st.integers(0, 200)), st.booleans())
def test_no_cut_or_flush_lets_any_of_them_out(blocks, cuts, in_parts):
    text = f"One. {' Two. '.join(blocks)} Three. <think>PIN"
    places = [0, *sorted(cuts), None]

    async def read():
        live = LiveText()
        for index in range(len(cuts) + 1):
            live.write(text[places[index] : places[index + 1]])
            live.flush()
        live.end()
        if in_parts:
            return [part async for part in live.parts()], list(live.marks.warnings)
        return [segment.text async for segment in live.segments()], list(live.marks.warnings)

    said, warnings = asyncio.run(read())
    assert "".join(filter(str.isalpha, "".join(said))) == f"One{'Two' * (len(blocks) - 1)}Three"
    assert warnings == [CUT_OFF]


@pytest.mark.parametrize(
    ("text", "spoken", "warning"),
    [
        ("<think>The PIN is 4821, and", "", CUT_OFF),
        ('Checking. [TOOL_CALLS][{"name": "time"}]', "Checking.", CUT_OFF),
        ('<details type="reasoning">Cut off', "", CUT_OFF),
        ("The PIN is 4821.</think>I can't say.", "I can't say.", NEVER_OPENED),
        ("[voice:a] The PIN is 4821.\n\n" * 20 + "</THINK>\n\nNo.", "No.", NEVER_OPENED),
        ("The PIN is 4821.\n\n" * 20 + "So no </think>", "", NEVER_OPENED),
    ],
    ids=lambda text: text[:20],
)
def test_a_missing_tag_hides_its_side(text, spoken, warning):
    whole = WholeText(text)
    assert (whole.spoken, list(whole.marks.warnings), whole.marks.voices) == (spoken, [warning], {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Split `a.</think>B` or `x=<think>y`.", "Split a.</think>B or x=<think>y."),
        ("See:\n```\n</think>\n<tool_call>\n```\nDone.", "See: Done."),
        ("See:\n```\n<think>PIN</think>Done.", "See: Done."),
        ("Bees dance to share directions [1]. They also hum [2][3].", "Bees dance to share directions. They also hum."),
        ("Bees dance [1, 2] and hum.[3-5] They sting[6].", "Bees dance and hum. They sting."),
        ("Bees hum [[1]](https://a.b) [cite: 2]. 蜜蜂跳舞[1]。", "Bees hum. 蜜蜂跳舞。"),
        ("Bees hum \ue200cite\ue202turn0search1\ue201. Yes.\ue200cite\ue202turn0", "Bees hum. Yes."),
        ("Bees [1][2] dance [3], and ants [[4]](https://a.b) dig [5]", "Bees dance, and ants dig"),
        ("Bees make wax[1]. Ask NASA[2][3]. It fell (by half)[4].", "Bees make wax. Ask NASA. It fell (by half)."),
        ('Bees say "yes"[2]. They hum[^1^] and dig [Source 3].', 'Bees say "yes". They hum and dig.'),
        ('See \ue200entity\ue202["city","Paris","in France"]\ue201 now.', "See Paris now."),
        ("Ask \ue200url\ue202the shop\ue202https://a.b\ue201 or \ue200entity\ue202Ann\ue201.", "Ask the shop or Ann."),
        ("It is 10<sup>6</sup> or 2<SUP>*n*</SUP>, on the 1<sup>st</sup>.", "It is 10⁶ or 2^n, on the 1st."),
        ("Bees dance.<sup>[1]</sup> They hum.<sup>[2](https://a.b)</sup> Yes.", "Bees dance. They hum. Yes."),
        ("Bees dance<sup>1</sup>. They hum<sup>2</sup> for $9.<sup>99</sup>.", "Bees dance. They hum for $9.99."),
        ('See \ue200url\ue202The "Best" Shop\ue202https://a.b\ue201 [2, 1](https://a.b).', 'See The "Best" Shop.'),
        ("> [!NOTE]\n> Be careful.", "Note: Be careful."),
        ("<think>Use <answer> for the PIN.</think><answer>Hi.</answer>", "Hi."),
        ("<reflection>PIN</reflection>It is <|begin_of_box|>42<|end_of_box|>.<end_of_turn>", "It is 42."),
        ("<|START_THINKING|>PIN<|END_THINKING|><|START_RESPONSE|>Hi.<|END_RESPONSE|>", "Hi."),
        ("<|begin_of_solution|>Hi.<|end_of_solution|>", "Hi."),
        ("**<think>** starts it. Go on.", "<think> starts it. Go on."),
        ("**Dial *#06#** or **123#**, the *#1* code.", "Dial *#06# or 123#, the #1 code."),
        ("硝子《ガラス》の窓。", "硝子の窓。"),
        ('<s:speak>One<s:metadata/> two<s:desc xml:lang="en"/>.</s:speak>', "One two."),
        ("It was ~~$50~~ $30.", "It was $30."),
        ("~~It rains. Stay in.~~ Go out.", "Go out."),
        ('<DEL class="a">Old.\n\nOlder.</del> new <s>old</s> <strike>old</strike>.', "new."),
        ("<s>One.</s> <s>Two.</s>", "One. Two."),
        ("It is ==very== cold. ==So. **Cold**.== 很==冷==啊", "It is very cold. So. Cold. 很冷啊"),
        ("It is abso-\nlutely well-\nknown, defi\xad\r\nnitely.", "It is absolutely well-known, definitely."),
        ("Anglo-\nSaxon pre-\nand post-war state-of-the-\nart", "Anglo-Saxon pre- and post-war state-of-the-art"),
        ("｜灯台守《とうだいもり》が来た。［＃改ページ］", "灯台守が来た。"),
        ("海《うみ》だ［＃「海。だ」に傍点］。<ruby>灯<rp>(</rp><rt>ひ</rt><rp>)</rp></ruby>だ。", "海だ。灯だ。"),
        (
            '<?xml version="1.0"?>\n<!DOCTYPE speak PUBLIC "-//W3C//DTD SYNTHESIS 1.0//EN"\n "http://a.b/s.dtd">\n'
            '<speak><lexicon uri="http://a.b/l.pls" xml:id="l"/><meta name="a" content="B. C"/>\n'
            "<metadata>\n<dc:title>Title</dc:title>\n\n</metadata>"
            '<lookup ref="l">One</lookup> <audio src="a.wav">two<desc>a bell</desc></audio>.</speak>',
            "One two.",
        ),
        (
            "<speak><par><media><speak>One</speak></media><media>Two</media></par><s>Three</s></speak>",
            "One. Two. Three",
        ),
        ("<speak><![CDATA[a <b> & *c*]]></speak>", "a <b> & *c*"),
        ('<ssml:speak><ssml:s>One</ssml:s><ssml:sub alias="two">2</ssml:sub></ssml:speak>', "One. two"),
    ],
    ids=lambda text: ascii(text[:30]),
)
def test_what_is_spoken(text, expected):
    assert WholeText(text).spoken == by_character(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Set m[i][j] to a[1], items[2] or m[1][2].",
        "Press [1] for the interval [1, 5].",
        "Read items[1].",
        "Print arr[1]. Read argv[2]. Take f(a, bb)[1].",
        "Swap it with tmp[2].",
        "According to [Source 1], bees dance, but [Source 2] disagrees.",
        'It ends with "<|endoftext|>".',
        "The function outputs [2, 4, 6].",
        "They end up swapped [2, 1].",
        "The <|im_start|> token and the <answer> tag.",
        "Sorting [3, 1] by size yields [1, 3].",
        "Drücken Sie [1] für Hilfe.",
        "选[1]号，[1, 2]的长度是[2]。",
        "Dial *#06# or *#*#4636#*#* now.",
        "Dial **21*555# or *67 now.",
        "拨打*#06#或*#21#查询",
        "漫画《ワンピース》を読む。",
        "Use <think> and </think> tags.",
        "If a == b == c or a==b==c",
        "From ~5 to ~6",
        "书评｜读《红楼梦》和《ドラえもん》",
        "使用<think>标签",
        "Hm [thinking] yes.",
        "Use the <tool_call> tag.",
    ],
)
def test_what_could_be_plain_text_is_kept(text):
    assert WholeText(text).spoken == WholeText(escape(text)).spoken == text


def test_a_book_has_ruby_and_hyphens_but_no_markdown():
    book = Section(
        None, (Prose("｜灯台守《とうだいもり》が海《うみ》に。［＃改ページ］"), Prose("~~So~~ abso-\nlutely [1]."))
    )
    assert [segment.text for segment in WholeText([book], layout="paragraphs").all] == [
        "灯台守が海に。",
        "~~So~~ absolutely [1].",
    ]


def test_a_closing_tag_at_the_very_end_takes_back_what_is_queued():
    async def read():
        live = LiveText()
        live.write("The first thought. The PIN is 4821. It is secret. So no </think>")
        segments = live.segments()
        await anext(segments)
        live.end()
        return [segment.text async for segment in segments]

    assert asyncio.run(read()) == []


def test_python_drops_the_sentences_that_are_queued():
    async def main(tts):
        heard = asyncio.Event()
        written = asyncio.Event()

        async def reply():
            yield "The first thought is here. " + "The PIN is not to be told. " * 20
            await heard.wait()
            yield "</think>I can't say it."
            written.set()

        async with await tts.astream(reply()) as stream:
            samples = len(await anext(stream))
            heard.set()
            await written.wait()
            return samples + sum([len(chunk) async for chunk in stream]), stream.warnings

    with Synthesizer(Humming()) as tts:
        samples, warnings = asyncio.run(main(tts))
        expected = sum(map(len, tts.stream(["The first thought is here. I can't say it."])))
    assert (samples, warnings) == (expected, (NEVER_OPENED,))


def test_the_socket_hides_reasoning_across_a_flush_without_granularity():
    with serving(Humming()) as server, talk(server, config={"split_granularity": "none"}) as client:
        client.say("Well.<think>The PIN", done=False)
        client.send("input.flush")
        client.say(" is 4821.</think>No.<think>Or")
        said = client.utterance()
    assert (said.texts, said.done["warnings"]) == (["Well.", "No."], [CUT_OFF])
