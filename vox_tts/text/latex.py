"""A LaTeX formula in plain symbols, which the model reads in the language of the text around them."""

import unicodedata

import regex

# Any other command is read as its name, as \sin and \lim should be. These symbols mean nothing in Markdown.
# fmt: off
_SYMBOLS = {
    # Operators.
    "times": "×", "cdot": "×", "ast": "×", "*": "×", "div": "÷", "pm": "±", "mp": "∓", "-": "\u2212", "circ": "∘",
    "sum": "∑", "prod": "∏", "int": "∫", "partial": "∂", "nabla": "∇", "sqrt": "√", "pmod": " mod ", "bmod": " mod ",
    # Relations.
    "lt": "<", "le": "≤", "leq": "≤", "leqslant": "≤", "ll": "≪",
    "gt": ">", "ge": "≥", "geq": "≥", "geqslant": "≥", "gg": "≫",
    "ne": "≠", "neq": "≠", "approx": "≈", "sim": "∼", "equiv": "≡", "cong": "≅", "propto": "∝", "perp": "⊥",
    # Sets and logic.
    "in": "∈", "notin": "∉", "subset": "⊂", "subseteq": "⊆", "cup": "∪", "cap": "∩",
    "to": "→", "rightarrow": "→", "Rightarrow": "⇒", "implies": "⇒", "iff": "⇔", "forall": "∀", "exists": "∃",
    # Brackets and bars.
    "[": "(", "]": ")", "{": "(", "}": ")", "langle": "⟨", "rangle": "⟩",
    "lfloor": "⌊", "rfloor": "⌋", "lceil": "⌈", "rceil": "⌉",
    "|": "∣", "mid": "∣", "vert": "∣", "lvert": "∣", "rvert": "∣",
    # The rest.
    "dots": "…", "ldots": "…", "cdots": "…", "infty": "∞", "angle": "∠", "prime": "′", "top": "T", "%": "%", "\\": "; ",
}
# fmt: on
_SUPERSCRIPTS = {"2": "²", "3": "³", "\\circ": "°", "\\prime": "′"}

# Commands that only change how a formula looks.
_LAYOUT = regex.compile(
    r"""(?x) \\ (?:
        begin\{array\} \s*+ \{ [^{}]*+ \}
        | (?:begin|end|label|tag|(?:text)?color|[hv]space) \*? \{ [^{}]*+ \}
        | (?:left|right) \.
        | (?<=\d\\) , (?=\d{3})  # a thin space between thousands
        | operatorname \*?
        | (?: (?:math|text|[Bb]ig)[a-z]*+ | left|right|boldsymbol|bm|rm|bf|mbox|boxed|displaystyle|(?:no)?limits )
          (?![a-zA-Z])
    )"""
)
_COMMAND = regex.compile(r"(?sx) \\ (?P<name> [a-zA-Z]++ | \\ )")
_ENDS_IN_COMMAND = regex.compile(r"(?r)\\[a-zA-Z]+")
_LONG_POWER = regex.compile(r"(?<=\^)[0-9]{2,}")  # TeX raises one digit of 2^10, but its writer meant both

_DEEPEST = 8  # nested fractions, roots and powers; those deeper lose their brackets


def _braces(depth: int) -> str:
    """Return a pattern for balanced braces. Unlimited recursion would read to the end from each that never closes."""
    if depth == 0:
        return "(?!)"
    return r"\{(?:[^{}]++|" + _braces(depth - 1) + r")*+\}"


_ARGUMENT = rf"(?: {_braces(_DEEPEST)} | \\[a-zA-Z]++ | [^\s{{}}] )"
_FRACTION = regex.compile(rf"(?x) \\[dtc]?frac \s*+ (?P<above>{_ARGUMENT}) \s*+ (?P<below>{_ARGUMENT})")
_SCRIPT_OR_ROOT = regex.compile(
    rf"""(?x)
    (?P<operator> \^ | (?<!\\)_ | \\sqrt (?: \[ [^\]]*+ \] )?+ (?![a-zA-Z]) )
    \s*+ (?P<argument>{_ARGUMENT})
    """
)
# Braces show any command's arguments. The few named here have two, also without braces.
_CALL = regex.compile(
    rf"""(?x)
    (?P<command> \\ (?: [dt]?binom|overset|underset|stackrel ) ) (?![a-zA-Z]) (?: \s*+ (?P<argument>{_ARGUMENT}) ){{2}}
    | (?P<command> \\ [a-zA-Z]++ ) (?: (?!\{{\}}) (?P<argument>{_braces(_DEEPEST)}) )++
    """
)
_STARTS_A_TERM = regex.compile(r"[\p{L}\d\\{]")
_ENDS_IN_DIVISION = regex.compile(r"(?r)(?:\\div|/)\s*")
_ONE_TERM = regex.compile(r"(?x) \s*+ (?: \\?[a-zA-Z]++ | [0-9.]++ | \p{Greek} ) \s*+")
_TOKEN = regex.compile(
    r"""(?sx)
    \\ (?P<command> \\ ) \[ [\d.]++ [a-z]{2} \]  # a line break with its height
    | \\ (?P<command> [a-zA-Z]++ | .? )
    | (?P<gap> \}\{ )                            # two groups, which must not run together
    | (?P<gap> (?<=[a-zA-Z]) \{ (?=[a-zA-Z]{2}) | (?<=[a-zA-Z]{2}) \} (?=[\p{L}\d\\]) )  # nor a word and its neighbour
    | [*|\[\]\-{}_&~$`#]
    """
)


def as_symbols(formula: str) -> str:
    r"""Rewrite a formula without LaTeX: `\pi r^2` as `π r²`, and `\frac{a+b}{2}` as `(a+b)/2`."""
    text = _COMMAND.sub(_as_greek, formula)  # first, since a letter takes no argument: \mu\text{m} is μm
    text = _LAYOUT.sub(_without_layout, text)
    text = _LONG_POWER.sub(r"{\g<0>}", text)
    for _ in range(_DEEPEST):
        text = _FRACTION.sub(_plain_fraction, text)
    text = _plain_scripts_and_roots(text, _DEEPEST)
    text = _CALL.sub(_plain_call, text)
    text = _TOKEN.sub(_plain_token, text)
    text = " ".join(text.split())
    return text.replace("( ", "(").replace(" )", ")")


def _as_greek(command: regex.Match[str]) -> str:
    """Return the Greek letter that a command names, or else the command."""
    case = "CAPITAL" if command["name"][0].isupper() else "SMALL"
    name = command["name"].removeprefix("var").upper().replace("LAMBDA", "LAMDA")  # as Unicode spells it
    try:
        return unicodedata.lookup(f"GREEK {case} LETTER {name}")
    except KeyError:
        return command[0]


def _without_layout(found: regex.Match[str]) -> str:
    """Return nothing, or a space where the command before it would run into what follows."""
    return " " if _ENDS_IN_COMMAND.match(found.string, 0, found.start()) else ""


def _plain_call(found: regex.Match[str]) -> str:
    """Set a command and each of its arguments apart."""
    arguments = [_bracketed(argument) for argument in found.captures("argument")]
    call = " ".join([found["command"], *arguments])
    if _STARTS_A_TERM.match(found.string, found.end()):
        return call + " "
    return call


def _plain_fraction(found: regex.Match[str]) -> str:
    fraction = f"{_bracketed(found['above'])}/{_bracketed(found['below'])}"
    is_raised = found.string.startswith("^", found.end())
    is_divisor = _ENDS_IN_DIVISION.match(found.string, 0, found.start())
    if is_raised or is_divisor:  # without brackets, 6 ÷ 1/2 is 3
        return f" ({fraction})"
    return f" {fraction} "


def _plain_scripts_and_roots(text: str, depth: int) -> str:
    """Rewrite subscripts, superscripts and roots, and those nested up to `depth` within them."""
    if depth == 0:
        return text

    def plain(found: regex.Match[str]) -> str:
        operator = found["operator"]
        argument = _bracketed(_plain_scripts_and_roots(found["argument"], depth - 1))
        if operator == "_":
            is_raised = text.startswith("^", found.end())
            return f" {argument}" if is_raised else f" {argument} "
        if operator == "^":
            return _SUPERSCRIPTS.get(argument, f"^{argument} ")
        degree = operator.removeprefix("\\sqrt").strip("[]")
        if degree:
            return f" {argument}^(1/{degree}) "
        return f"√{argument} "

    return _SCRIPT_OR_ROOT.sub(plain, text)


def _bracketed(argument: str) -> str:
    """Return an argument without its braces, and in parentheses if it has more than one term."""
    inside = argument.removeprefix("{").removesuffix("}")
    if _ONE_TERM.fullmatch(inside):
        return inside.strip()
    return f"({inside})"


def _plain_token(token: regex.Match[str]) -> str:
    if token["command"] is not None:
        return _plain_command(token["command"])
    if token["gap"]:
        return " "
    if token[0] in ("{", "}"):
        return ""
    return _SYMBOLS.get(token[0], " ")


def _plain_command(command: str) -> str:
    if command in _SYMBOLS:
        return _SYMBOLS[command]
    if command in ("$", "&"):  # escaped, and so the sign itself: bare, they end a formula and align its rows
        return command
    if not command.isalpha() or command in ("quad", "qquad"):
        return " "
    return f" {command} "
