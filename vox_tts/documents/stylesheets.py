"""What a page's CSS does to its words: which of them it hides or raises, and where it breaks lines.

A rule that holds only on some screens may show words, but never hides them.
"""

import html
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import cssselect2
import regex
import tinycss2

from vox_tts.documents.links import resolve

_PROPERTIES = ("display", "visibility", "float", "white-space", "vertical-align")
_MENTIONS_A_PROPERTY = regex.compile("(?i)" + "|".join(_PROPERTIES))
_HIDING = {("display", "none"), ("visibility", "hidden"), ("visibility", "collapse")}
_EVERY_SCREEN = regex.compile(r"(?i)(?:^|,)\s*+(?:only\s++)?(?:all|screen)?\s*+(?:,|$)")
_SOME_SCREENS = regex.compile(r"(?i)(?:^|,)\s*+(?:only\s++)?(?:(?:all|screen|speech|aural|not)\b|\(|$)")
_IMPORT = regex.compile(r"""(?is)\s*+(?:url\()?["']?(?P<link>[^"')?]*+)[^"')]*+["')]*+(?P<media>.*)""")
_ATTRIBUTE_PREFIX = regex.compile(r"(?<=\[\w+)\|(?!=)")  # the tree has `epub:type` for `[epub|type]`

# Bounds on the time that matching takes. Selectors that compare all siblings, or that have five parts, are ignored.
_SLOW_SELECTOR = regex.compile(r"~(?!=)|-of-type|:has\(|\sof\s|^(?:[^\s>+]++[\s>+]++){4}")
_DEEPEST = 30  # elements
_MOST_SHEETS = 20  # that one link brings in


@dataclass
class Layout:
    """The elements of one page that its CSS changes."""

    hidden: set[Element] = field(default_factory=set)
    own_line: set[Element] = field(default_factory=set)
    preformatted: set[Element] = field(default_factory=set)
    raised: set[Element] = field(default_factory=set)


class _Declaration(NamedTuple):
    name: str
    value: str
    is_important: bool


_Rule = tuple[Any, list[_Declaration]]  # with cssselect2's compiled selector


class Stylesheets:
    """A book's stylesheets, which its pages share.

    Args:
        read: Gives the bytes at a path, or none if there is no such file.
    """

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._rules: dict[tuple[str, str, str], list[_Rule]] = {}  # by a page's folder, the CSS and its media

    def lay_out(self, page: Element, path: str) -> Layout:
        rules = [rule for css, media in _sheets_of(page) for rule in self._rules_of(css, media, path)]
        layout = _lay_out(page, rules)
        if page.find(".//script") is not None and _hides_most(page, layout):  # its script shows a part at a time
            layout.hidden = _lay_out(page, []).hidden
        return layout

    def _rules_of(self, css: str, media: str, path: str) -> list[_Rule]:
        key = (resolve(path, ".").path, css, media)
        if key not in self._rules:
            self._rules[key] = []
            with suppress(RecursionError):  # tinycss2 recurses into brackets
                nodes = tinycss2.parse_stylesheet(css)
                self._rules[key] = list(self._read_rules(nodes, path, [media], set()))
        return self._rules[key]

    def _read_rules(self, nodes: list[Any], path: str, media: list[str], seen: set[str]) -> Iterator[_Rule]:
        """Yield the rules among the nodes. `media` has the queries of all that they are in."""
        if not all(map(_SOME_SCREENS.search, media)):
            return
        may_hide = all(map(_EVERY_SCREEN.search, media))
        for node in nodes:
            if node.type == "qualified-rule":
                yield from _compile(node.prelude, _declarations(node.content, may_hide=may_hide))
            elif node.type == "at-rule" and node.content:
                condition = tinycss2.serialize(node.prelude) if node.lower_at_keyword == "media" else "(unknown)"
                yield from self._read_rules(tinycss2.parse_rule_list(node.content), path, [*media, condition], seen)
            elif node.type == "at-rule" and node.lower_at_keyword == "import":
                yield from self._import(tinycss2.serialize(node.prelude), path, media, seen)

    def _import(self, prelude: str, base: str, media: list[str], seen: set[str]) -> Iterator[_Rule]:
        found = _IMPORT.match(prelude)
        if not found:
            return
        path = resolve(base, found["link"]).path
        if path not in seen and len(seen) < _MOST_SHEETS:
            seen.add(path)
            nodes, _ = tinycss2.parse_stylesheet_bytes(self._read(path))
            yield from self._read_rules(nodes, path, [*media, found["media"]], seen)


def _sheets_of(page: Element) -> Iterator[tuple[str, str]]:
    """Yield the CSS and the media queries of each <style> and <link>."""
    for element in page.iter():
        if element.tag == "style":
            yield html.unescape(element.text or ""), element.get("media", "")
        elif element.tag == "link" and element.get("rel", "").lower().split() == ["stylesheet"]:
            yield f'@import "{element.get("href", "")}";', element.get("media", "")


def _declarations(block: str | list[Any], *, may_hide: bool) -> list[_Declaration]:
    declarations = []
    for node in tinycss2.parse_blocks_contents(block):
        if node.type == "declaration" and node.lower_name in _PROPERTIES:
            value = " ".join(token.lower_value for token in node.value if token.type == "ident")
            if may_hide or (node.lower_name, value) not in _HIDING:
                declarations.append(_Declaration(node.lower_name, value, node.important))
    return declarations


def _compile(prelude: list[Any], declarations: list[_Declaration]) -> Iterator[_Rule]:
    """Yield a rule for each selector in a list that is understood."""
    if not declarations:
        return
    selectors = [""]
    for token in prelude:
        if token == ",":
            selectors.append("")
        elif token.type not in ("error", "comment"):
            selectors[-1] += token.serialize()
    for selector in selectors:
        if not _SLOW_SELECTOR.search(selector.strip()):
            with suppress(cssselect2.SelectorError, SyntaxError):  # it is compiled as Python, which limits nesting
                (compiled,) = cssselect2.compile_selector_list(_ATTRIBUTE_PREFIX.sub(r"\\:", selector))
                if compiled.pseudo_element is None:
                    yield compiled, declarations


def _lay_out(page: Element, rules: list[_Rule]) -> Layout:
    layout = Layout()
    selected = _select(page, rules) if rules else {}
    holds_visible: set[Element] = set()
    for element in reversed(list(page.iter())):  # children before their parents
        style = _cascade(element, selected.get(element, []))
        if style.get("visibility") == "visible" or (holds_visible and not holds_visible.isdisjoint(element)):
            holds_visible.add(element)
        if not style or element.tag in ("html", "body", "br"):  # a hidden page waits for its script
            continue
        is_invisible = ("visibility", style.get("visibility")) in _HIDING and element not in holds_visible
        if is_invisible or style.get("display") == "none":
            layout.hidden.add(element)
        elif style.get("display") == "block" and style.get("float", "none") == "none":  # a drop cap floats
            layout.own_line.add(element)
        if style.get("white-space", "").startswith("pre"):
            layout.preformatted.add(element)
        if style.get("vertical-align") == "super" and element.tag == "span" and element not in layout.own_line:
            layout.raised.add(element)
    return layout


def _select(page: Element, rules: list[_Rule]) -> dict[Element, list[_Declaration]]:
    """Return the declarations that select each element, from the least specific to the most."""
    matcher = cssselect2.Matcher()
    for rule in rules:
        matcher.add_selector(*rule)
    selected = {}
    level = [cssselect2.ElementWrapper.from_html_root(top) for top in page]
    for _ in range(_DEEPEST):
        for wrapper in level:
            matches = matcher.match(wrapper)
            if matches:
                selected[wrapper.etree_element] = [each for *_, declarations in matches for each in declarations]
        level = [child for wrapper in level for child in wrapper.iter_children()]
    return selected


def _cascade(element: Element, declarations: list[_Declaration]) -> dict[str, str]:
    """Return the values that win, of an element's attributes, the sheets' declarations and its own."""
    style = {}
    for name, value in element.items():
        if name in ("display", "visibility"):  # SVG's
            style[name] = value
        elif name == "hidden" and value != "until-found":
            style["display"] = "none"
        elif name == "style" and _MENTIONS_A_PROPERTY.search(value):
            with suppress(RecursionError):
                declarations = declarations + _declarations(value, may_hide=True)
    for declaration in sorted(declarations, key=lambda each: each.is_important):
        style[declaration.name] = declaration.value
    return style


def _hides_most(page: Element, layout: Layout) -> bool:
    balance = 0  # the hidden characters, less the shown ones
    stack = [page]
    while stack:
        element = stack.pop()
        balance -= len((element.tail or "").strip())
        if element in layout.hidden:
            balance += sum(len(text.strip()) for text in element.itertext())
        elif element.tag not in ("script", "style"):
            balance -= len((element.text or "").strip())
            stack.extend(element)
    return balance > 0
