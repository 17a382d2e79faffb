"""A LaTeX formula in plain symbols, which the model reads in the language of the text around them."""

import unicodedata

import regex

# Another command is read as its name, as \sin and \lim should be. These symbols mean nothing in Markdown.
_SYMBOLS = {
    **{"times": "×", "cdot": "×", "ast": "×", "*": "×", "div": "÷", "pm": "±", "mp": "∓", "-": "\u2212", "|": "∣"},
    **{"le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "ne": "≠", "neq": "≠", "approx": "≈", "sim": "∼", "equiv": "≡"},
    **{"sum": "∑", "prod": "∏", "int": "∫", "partial": "∂", "nabla": "∇", "infty": "∞", "sqrt": "√", "propto": "∝"},
    **{"in": "∈", "notin": "∉", "subset": "⊂", "subseteq": "⊆", "cup": "∪", "cap": "∩", "mid": "∣", "circ": "∘"},
    **{"to": "→", "rightarrow": "→", "Rightarrow": "⇒", "implies": "⇒", "iff": "⇔", "forall": "∀", "exists": "∃"},
    **{"dots": "…", "ldots": "…", "cdots": "…", "angle": "∠", "prime": "′", "%": "%", "\\": "; ", "[": "(", "]": ")"},
    **{"{": "(", "}": ")", "lt": "<", "gt": ">", "leqslant": "≤", "geqslant": "≥", "ll": "≪", "gg": "≫"},
    **{"lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉", "langle": "⟨", "rangle": "⟩", "cong": "≅"},
    **{"perp": "⊥", "top": "T", "pmod": " mod ", "bmod": " mod ", "lvert": "∣", "rvert": "∣", "vert": "∣"},
}
_LAYOUT = regex.compile(
    r"\\(?:(?:begin\{array\}\s*+\{[^{}]*+\})|(?:begin|end|label|tag|(?:text)?color|[hv]space)\*?\{[^{}]*+\}|"
    r"(?:left|right)\.|(?<=\d\\),(?=\d{3})|"  # a thin space between thousands
    r"(?:(?:math|text|[Bb]ig)[a-z]*+|left|right|operatorname|boldsymbol|boxed|displaystyle|(?:no)?limits)(?![a-zA-Z]))"
)
_DEEPEST = 8  # nested fractions, roots and powers; those deeper lose their brackets
# Recursion without a limit would read to the end from every brace that never closes.
_GROUP = r"\{(?:[^{}]++|" * _DEEPEST + "(?!)" + r")*+\}" * _DEEPEST
_ARGUMENT = rf"\s*+({_GROUP}|\\[a-zA-Z]++|[^\s{{}}])"
_FRACTION = regex.compile(rf"\\[dtc]?frac{_ARGUMENT}{_ARGUMENT}")
_RAISED = regex.compile(rf"(\^|(?<!\\)_|\\sqrt(?:\[[^\]]*+\])?+(?![a-zA-Z])){_ARGUMENT}")
_TOKEN = regex.compile(
    r"(?s)\\(?P<command>\\)\[[\d.]++[a-z]{2}\]|\\(?P<command>[a-zA-Z]++|.?)|(?<=\d)\}\{(?=\d)|[*|\[\]\-{}_&~$`#]"
)
_DIVISION = regex.compile(r"(?r)(?:\\div|/)\s*")
_LONG_POWER = regex.compile(r"(?<=\^)[0-9]{2,}")  # TeX raises one digit of 2^10, but its writer meant both
_ONE_TERM = regex.compile(r"\s*+(?:\\?[a-zA-Z]++|[0-9.]++)\s*+")
_POWERS = {"2": "²", "3": "³", "\\circ": "°", "\\prime": "′"}


def as_symbols(formula: str) -> str:
    text = _LONG_POWER.sub(r"{\g<0>}", _LAYOUT.sub("", formula))
    for _ in range(_DEEPEST):
        text = _FRACTION.sub(_fraction, text)
    text = _raise(text, _DEEPEST)
    return " ".join(_TOKEN.sub(_symbol, text).split()).replace("( ", "(").replace(" )", ")")


def _fraction(found: regex.Match[str]) -> str:
    text, fraction = found.string, f"{_bracketed(found[1])}/{_bracketed(found[2])}"
    would_split = text.startswith("^", found.end()) or _DIVISION.match(text, 0, found.start())  # 6 ÷ 1/2 is 3
    return f" ({fraction})" if would_split else f" {fraction} "


def _raise(text: str, depth: int) -> str:
    def plain(found: regex.Match[str]) -> str:
        operator, argument = found[1], _bracketed(_raise(found[2], depth - 1))
        if operator == "_":
            return f" {argument}{' ' * (not text.startswith('^', found.end()))}"
        if operator == "^":
            return _POWERS.get(argument, f"^{argument} ")
        degree = operator.removeprefix("\\sqrt").strip("[]")
        return f"{argument}^(1/{degree}) " if degree else f"√{argument} "

    return _RAISED.sub(plain, text) if depth else text


def _bracketed(argument: str) -> str:
    inside = argument.removeprefix("{").removesuffix("}")
    return inside.strip() if _ONE_TERM.fullmatch(inside) else f"({inside})"


def _symbol(token: regex.Match[str]) -> str:
    if (command := token["command"]) is None:
        return "" if token[0] in ("{", "}") else _SYMBOLS.get(token[0], " ")
    if command in _SYMBOLS:
        return _SYMBOLS[command]
    if command == "$":  # escaped, and so a price's
        return command
    if not command.isalpha() or command in ("quad", "qquad"):
        return " "
    name = command.removeprefix("var").upper().replace("LAMBDA", "LAMDA")
    try:
        return unicodedata.lookup(f"GREEK {'CAPITAL' if command[0].isupper() else 'SMALL'} LETTER {name}")
    except KeyError:
        return f" {command} "
