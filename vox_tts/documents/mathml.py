"""A MathML formula in plain symbols. It is rewritten as LaTeX first, so that both notations are read alike."""

from xml.etree.ElementTree import Element

import regex

from vox_tts.documents.tree import text_of
from vox_tts.text.latex import as_symbols

_DEEPEST = 50  # elements; of those deeper, only the text is kept
_UNSEEN = ("annotation", "annotation-xml", "mphantom")
_SCRIPTS = {"msub": "_", "msup": "^", "msubsup": "_^", "munder": "_", "mover": "_", "munderover": "_^"}
# Invisible operators, and the characters that LaTeX would take for its own.
_ESCAPES = str.maketrans({"\u2061": " ", "\u2062": "", "\u2063": ", ", "\u2064": " ", "\\": "∖"})
_ESCAPES |= str.maketrans({"{": r"\{", "}": r"\}", "$": r"\$", "&": r"\&", "~": "∼"})
_LATEX = regex.compile(r"\\[a-zA-Z]|[\^_{]")
_SIGNS = regex.compile(r"[′″‴°∘*∗†]+")  # they are raised, but are no powers


def read_formula(math: Element) -> str:
    """Return what a <math> element shows, or if it has no markup to show, its other text."""
    formula = as_symbols(_as_latex(math, _DEEPEST))
    if formula:
        return formula
    return read_description(math.get("alttext") or text_of(math.find(".//annotation")) or "")


def read_description(text: str) -> str:
    """Return the text that stands in for a formula, which is either words or LaTeX."""
    return as_symbols(text) if _LATEX.search(text) else text


def _as_latex(element: Element, depth: int) -> str:
    if element.tag in _UNSEEN:
        return ""
    if depth == 0 or element.tag in ("mi", "mn", "mo", "ms", "mtext", "mspace"):
        return _token(element)
    parts = [_as_latex(child, depth - 1) for child in element]
    match element.tag, parts:
        case "mfrac", [above, below] if regex.fullmatch(r"0[a-z]*", element.get("linethickness", "")):
            return f"{above}, {below}"  # a binomial coefficient, which has no bar
        case "mfrac", [above, below]:
            return rf"\frac{{{above}}}{{{below}}}"
        case "msqrt", _:
            return rf"\sqrt{{{_row(element, parts)}}}"
        case "mroot", [radicand, degree]:
            return rf"\sqrt[{degree.strip()}]{{{radicand}}}"
        case tag, [base, *scripts] if tag in _SCRIPTS and len(scripts) == len(_SCRIPTS[tag]):
            return base.rstrip() + "".join(map(_script, _SCRIPTS[tag], scripts))
        case "mfenced", _:
            separator = element.get("separators", ",").strip()[:1]
            opening = element.get("open", "(").translate(_ESCAPES)
            closing = element.get("close", ")").translate(_ESCAPES)
            return opening + f"{separator} ".join(parts) + closing
        case "mtable", _:
            return " " + "; ".join(row for row in parts if row) + " "
        case "mtr" | "mlabeledtr", _:
            return ", ".join(cell.strip() for cell in parts if cell.strip())
        case "semantics" | "maction", [shown, *_]:
            return shown
        case "mmultiscripts" | "apply", _:
            return " ".join(parts)
    return _row(element, parts)


def _token(element: Element) -> str:
    text = " ".join(" ".join(element.itertext()).split()).translate(_ESCAPES)
    if element.tag in ("mtext", "ms", "mspace"):
        return " " + regex.sub(r"(?<=\p{L})-(?=\p{L})", "\u2010", text) + " "  # a hyphen, and no minus
    if len(text) > 1 and text.isalpha():  # a name, such as sin
        return f" {text} "
    return text


def _script(operator: str, script: str) -> str:
    script = script.strip()
    if not script or _SIGNS.fullmatch(script):
        return script.replace("∘", "°")
    if len(script) == 1 and not script.isalnum():  # an accent, or a sign such as ∞
        return f" {script} "
    return operator + (script if script in ("2", "3") else f"{{{script}}}")


def _row(element: Element, parts: list[str]) -> str:
    """Join an element's parts, with a space between two numbers. Some converters write an <mn> for each digit."""
    pieces = [(element.text or "").strip()]
    previous = ""  # the last child's tag
    for child, part in zip(element, parts, strict=True):
        if pieces[-1][-1:].isdigit() and part[:1].isdigit() and not previous == child.tag == "mn":
            pieces.append(" ")
        pieces.extend(filter(None, [part, (child.tail or "").strip()]))
        previous = child.tag
    return "".join(pieces)
