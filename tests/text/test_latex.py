"""A formula's commands, arguments and numbers stay apart. The cases are model-written."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vox_tts.text.latex import as_symbols


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        (r"\binom{n}{k}", "binom n k"),
        (r"\binom nk", "binom n k"),
        (r"\dbinom{n+1}{k}p^k", "dbinom (n+1) k p^k"),
        (r"\binom{\binom{a}{b}}{c}", "binom (binom a b) c"),
        (r"\unknown{a}{b}{c}d", "unknown a b c d"),
        (r"\hat{x}y + \bar{x}^2", "hat x y + bar x²"),
        (r"\overline{a+b}", "overline (a+b)"),
        (r"\operatorname{tr}A", "tr A"),
        (r"\operatorname*{argmax}x", "argmax x"),
        (r"a\operatorname{mod}b", "a mod b"),
        (r"\sin\left.x\right.", "sin x"),
        (r"\sin\sqrt[3]{x}", "sin x^(1/3)"),
        (r"2\sqrt[3]{8}", "2 8^(1/3)"),
        (r"\mathrm{d}x \in \mathbb{R}^2", "dx ∈ R²"),
        (r"10\,\mu\text{m} + 5\,\mu\mathrm{mol}", "10 μm + 5 μmol"),
        (r"\sin\frac{\pi}{2} + \Delta\mathbf{x}", "sin π/2 + Δx"),
        (r"\text{R\&D} &= 5", "R&D = 5"),
    ],
)
def test_commands_and_arguments_stay_apart(formula, expected):
    assert as_symbols(formula) == expected


TERMS = ["x", "2", "{x}", "{x}{y}", r"\pi", r"\left.x", r"\label{a}x", r"\sqrt[3]{x}", r"\frac{x}{y}", r"\mathbf{x}"]


@given(st.sampled_from([r"\sinh", r"\operatorname{sinh}"]), st.lists(st.sampled_from(TERMS), max_size=4).map("".join))
def test_a_name_is_a_word_of_its_own(command, rest):
    if command == r"\sinh" and rest.startswith("x"):  # or it would be another command
        rest = " " + rest
    assert as_symbols(command + rest).split()[0] == "sinh"
