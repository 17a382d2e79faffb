"""Reasoning, front matter and formulas, whole and a character at a time."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text.latex import as_symbols
from vox_tts.text.segmenting import Segmenter

OPEN_WEBUI = '<details type="reasoning" done="true">\n<summary>Thought</summary>\n> Plan.\n\n> More.\n</details>\n'


def spoken(pieces):
    segmenter = Segmenter(layout="plain")
    segments = [part for piece in pieces for part in segmenter.feed(piece)] + segmenter.finish()
    return " ".join(part.text for part in segments)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>Plan it.</think>Hello.", "Hello."),
        ("<thinking>\nOne.\n\n```sh\nTwo <b>\n</thinking>\n\n# Title\nHello.", "Title. Hello."),
        (f"{OPEN_WEBUI}Hello.", "Hello."),
        ("One <think>a</think>two.<think></think>Three.", "One two. Three."),
        ("<details><summary>More</summary>Hello.</details>", "More. Hello."),
        ("Models write `<think>` and then `</think>`.", "Models write <think> and then </think>."),
        ("One <thin", "One <thin"),
        ("---\ntitle: Notes\n---\nHello.", "Hello."),
        ("\ufeff---\r\ntitle: A\r\ntags:\r\n  - b\r\n- c\r\n\r\n# note\r\n...\r\n\r\nHello.", "Hello."),
        ('+++\ntitle = "A"\n[extra]\n+++\nHello.', "Hello."),
        ("---\nHello there.\n---\nBye.", "Hello there. Bye."),
        ("---\nNote: one\n\nThis is prose.\n\n---\nBye.", "Note: one. This is prose. Bye."),
        ("---\ntitle: Never closed", "title: Never closed"),
        ("Hi.\n\n---\nSize: 3\n---\nBye.", "Hi. Size: 3. Bye."),
        (r"The area is $\pi r^2$.", "The area is π r²."),
        (r"Let $ x $ be $ \frac{1}{2} $, so $ 2x = 1 $.", "Let x be 1/2, so 2x = 1."),
        ("De $ 5 a $ 10, $ 5 + $ 6, 5 $ ou 6 $, a $ or $ sign", "De $ 5 a $ 10, $ 5 + $ 6, 5 $ ou 6 $, a $ or $ sign"),
        ("So $ ends and ^ starts, as $ does: $ 1,200 $ 1,100", "So $ ends and ^ starts, as $ does: $ 1,200 $ 1,100"),
        (r"It is \boxed{\frac{\sqrt{3}}{2}}.", "It is (√3)/2."),
        (r"So $x$, $2x + 1$ and $n!$ cost $5", "So x, 2x + 1 and n! cost $5"),
        (r"面积是$\pi r^2$，其中\(r_1 \le 3.5\)。", "面积是π r²，其中r 1 ≤ 3.5。"),
        ("So\n$$\na\n- b * |c|\n$$\nholds.", "So a \u2212 b × ∣c∣ holds."),
        ("So\n\\[\nE = mc^2\n\\]\nholds \\[sic\\].", "So E = mc² holds [sic]."),
        ("\\begin{align*}\na &= 1 \\\\\nb &= 2\n\\end{align*}", "a = 1 ; b = 2"),
        ("Run `$a$` or\n```sh\necho $$\n```\nand\n```sh\necho $$\n```", "Run $a$ or. and"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_spoken(text, expected):
    assert spoken([text]) == spoken(text) == expected


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"\frac{a+b}{2}", "(a+b)/2"),
        (r"\frac12", "1/2"),
        (r"\frac{1}{\frac{a}{b}}", "1/(a/b)"),
        (r"\frac{-b \pm \sqrt{b^2 - 4ac}}{2a}", "(\u2212b ± √(b² \u2212 4ac))/(2a)"),
        (r"e^{i\pi} x^{10} 90^\circ \sqrt[3]{8}", "e^(iπ) x^10 90° 8^(1/3)"),
        (r"\sin\left(\Delta \lambda\right) \text{ in } \mathbb{R}\,50\%", "sin (Δ λ) in R 50%"),
        (r"5 \times \$12 \lt 10\,000", "5 × $12 < 10000"),
        (r"\binom{5}{2} \log_2 8 + x_{n+1} + 2^10", "binom 5 2 log 2 8 + x (n+1) + 2^10"),
        (r"6 \div \frac{1}{2} + \frac{a}{b}^2", "6 ÷ (1/2) + (a/b)²"),
        (r"f \circ g \\[2pt] \textcolor{red}{5}", "f ∘ g ; 5"),
    ],
)
def test_formulas(formula, expected):
    assert as_symbols(formula) == expected


@given(st.lists(st.sampled_from([*"{}^_$\\ a2[]", r"\frac", r"\sqrt", r"\begin{a}", r"\left"])).map("".join))
def test_no_latex_is_left_of_any_formula(formula):
    assert not set(as_symbols(formula.replace("\\$", ""))) & set("\\${}_")  # an escaped dollar is a price's


@pytest.mark.parametrize(
    "text",
    [
        "It costs $5. T",
        "It costs $5, or $6.50. T",
        "是$5。好",
        "Set $HOME first. T",
        "---\nHello there. T",
        "Wait.<think>",
    ],
)
def test_a_sentence_is_not_kept_waiting(text):
    assert len(Segmenter(by_sentence=True).feed(text)) == 1


@pytest.mark.parametrize(
    ("text", "part"),
    [
        ("Models use the <think> tag. They end with it, as </think> shows.", "They end with it"),
        ("Pay $.50 or ($.75).", "Pay $.50 or ($.75)."),
        ("Rated $$ or $$$ there.", "Rated $$ or $$$ there."),
        ("$$\\frac{a+b}{2}$$ is the mean.", "[a+b]/2 is"),
    ],
)
def test_what_only_looks_embedded_keeps_its_sense(text, part):
    assert part in spoken([text])


@pytest.mark.parametrize(
    "hidden", ["---\n# Notes\ndate created: today\n---\n", "<Think >Hm.</Think>", "<seed:think>Hm.</seed:think>"]
)
def test_other_spellings_are_hidden_too(hidden):
    assert spoken([f"{hidden}Hello."]) == "Hello."
