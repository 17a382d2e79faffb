"""Rewriting the parts of a page that give one thing in several forms, so that just one form is read."""

from xml.etree.ElementTree import Element

import regex

from vox_tts.documents.mathml import read_formula
from vox_tts.documents.tree import classes_of, text_of
from vox_tts.text.latex import as_symbols

_KNOWN_NAMESPACES = ("http://www.w3.org/1998/Math/MathML", "http://www.w3.org/1999/xhtml")
_CHARACTERS = regex.compile(r"\p{Han}{1,8}|\p{L}")  # an `alt` that spells its picture, and does not describe it
_MATHJAX = regex.compile(r"(?s)\s*+\\[(\[](?P<formula>.*)\\[)\]]\s*+")  # as Pandoc and Sphinx leave it for a script


def choose_alternatives(page: Element) -> None:
    """Leave one branch of each switch, text in place of each formula, and text for each picture in ruby."""
    stack = [page]
    while stack:
        element = stack.pop()
        if element.tag == "switch":
            _choose_branch(element)
        elif element.tag == "math":
            _set_text(element, read_formula(element))
        elif "math" in classes_of(element) and (latex := _MATHJAX.fullmatch(element.text or "")):
            element.text = as_symbols(latex["formula"])
        elif element.tag == "ruby":
            _spell_pictures(element)
        stack.extend(element)


def _choose_branch(switch: Element) -> None:
    """Keep the first branch that can be read. EPUB's switch and SVG's both end with their default."""
    branches = [branch for branch in switch if branch.tag not in ("title", "desc")]
    chosen = next(filter(_can_be_read, branches), branches[-1] if branches else None)
    for branch in branches:
        if branch is not chosen:
            _set_text(branch, "")


def _can_be_read(branch: Element) -> bool:
    if branch.tag == "case" and branch.get("required-namespace") not in _KNOWN_NAMESPACES:
        return False
    return "systemlanguage" not in branch.attrib and any(map(str.strip, branch.itertext()))


def _spell_pictures(ruby: Element) -> None:
    """Replace each picture of a rare character with its `alt`, or else the whole base with its reading."""
    pictures = [each for child in ruby if child.tag != "rt" for each in (child, *child) if each.tag == "img"]
    if not pictures:
        return
    reading = "".join(text_of(annotation) or "" for annotation in ruby.iter("rt"))
    if reading and not all(_CHARACTERS.fullmatch(picture.get("alt", "")) for picture in pictures):
        _set_text(ruby, reading)
        return
    for picture in pictures:
        picture.tag = "span"
        picture.text = picture.get("alt")


def _set_text(element: Element, text: str) -> None:
    del element[:]
    element.text = text
