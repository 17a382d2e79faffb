"""Markdown's code fences. They are often malformed, so lines are left out only once their fence is seen to close."""

import regex

_LANGUAGE = r"[a-z][\w+#\-]*+"
_OPENING_LINE = regex.compile(
    rf"""(?ax)
    (?P<marks> `{{3,}}+ ) (?P<info> [^`]*+ )
    # Bare tildes are no fence: in a book they part two scenes or underline a title.
    | (?P<marks> ~{{3,}}+ ) \ *+ (?P<info> {_LANGUAGE} )
    """
)
_OPENING_AFTER_TEXT = regex.compile(
    rf"""(?ax)
    (?: [^`] | ``?+ (?!`) )*+  # the text, perhaps with inline code
    # The ticks need a lead-in or a language, or they may only be talked about.
    (?: (?<= (?: [:：] | ^\d{{1,3}}[.)] ) \ * ) | (?= `++ [a-z] ) )
    (?P<marks> `{{3,}}+ ) (?P<info> {_LANGUAGE} | )
    """
)
_FENCE_ALONE = regex.compile(rf"(?ax) (?: ```++ | ~~~++ ) \ *+ (?:{_LANGUAGE})?")


def is_only_a_fence(line: str) -> bool:
    """Whether the line has no words, apart from the name of a language."""
    return bool(_FENCE_ALONE.fullmatch(line))


class Fence:
    """An open code fence. Its methods take a line without its quote marks, bullets and outer white space."""

    def __init__(self, marks: str, info: str) -> None:
        self._marks = marks  # the ticks or tildes
        self._may_nest = info in ("md", "markdown")
        self._depth = 1

    @classmethod
    def opened_by(cls, line: str) -> "Fence | None":
        """Return the fence that the line opens, if it opens one."""
        if "```" not in line and "~~~" not in line:
            return None
        opening = _OPENING_LINE.fullmatch(line) or _OPENING_AFTER_TEXT.fullmatch(line)
        if opening is None:
            return None
        return cls(opening["marks"], opening["info"].strip())

    def is_closed_by(self, line: str) -> bool:
        """Whether the line closes the fence. Ask once for each line, since this counts the blocks nested in it."""
        if self._is_opened_again_by(line):
            if self._may_nest:
                self._depth += 1
        elif line.endswith(self._marks) and self._marks not in line.rstrip(self._marks[0]):
            self._depth -= 1
        return self._depth == 0

    def is_refuted_by(self, line: str) -> bool:
        """Whether the line opens a block where none can be, so that this one was no block or has ended unseen."""
        return not self._may_nest and self._is_opened_again_by(line)

    def _is_opened_again_by(self, line: str) -> bool:
        if not line.strip(self._marks[0]):  # bare marks close
            return False
        other = Fence.opened_by(line)
        return other is not None and other._marks.startswith(self._marks)
