"""Fenced code. Fences are often malformed, so lines are left out only once their fence has been seen to close."""

import regex

_LANGUAGE = r"[a-z][\w+#\-]*+"
# Bare tildes are no fence: in a book they part two scenes or underline a title.
_OPENING_LINE = regex.compile(rf"(?a)(?P<marks>`{{3,}}+)(?P<info>[^`]*+)|(?P<marks>~{{3,}}+) *+(?P<info>{_LANGUAGE})")
# After other text, ticks need a language or a lead-in, or they may only be talked about.
_OPENING_END = regex.compile(
    rf"(?a)(?:[^`]|``?+(?!`))*+(?:(?<=(?:[:：]|^\d{{1,3}}[.)]) *)|(?=`++[a-z]))"
    rf"(?P<marks>`{{3,}}+)(?P<info>{_LANGUAGE}|)"
)
_MARKS_ONLY = regex.compile(rf"(?a)(?:```++|~~~++) *+(?:{_LANGUAGE})?")


def is_only_a_fence(line: str) -> bool:
    """Whether the line has no words, apart from the name of a language."""
    return bool(_MARKS_ONLY.fullmatch(line))


class Fence:
    """An open fence. Its methods take a line without its markers and the white space around it."""

    def __init__(self, marks: str, info: str) -> None:
        self._marks = marks
        self._may_nest = info in ("md", "markdown")
        self._depth = 1

    @classmethod
    def opened_by(cls, line: str) -> "Fence | None":
        opening = _OPENING_LINE.fullmatch(line) or _OPENING_END.fullmatch(line)
        return cls(opening["marks"], opening["info"].strip()) if opening else None

    def is_closed_by(self, line: str) -> bool:
        """Must be asked once for each line, since it keeps count of the blocks nested in this one."""
        if self._is_opened_again_by(line):
            self._depth += self._may_nest
        elif line.endswith(self._marks) and self._marks not in line.rstrip(self._marks[0]):
            self._depth -= 1
        return not self._depth

    def is_refuted_by(self, line: str) -> bool:
        """Whether the line opens a block where none can be, so that this one was no block or has ended unseen."""
        return not self._may_nest and self._is_opened_again_by(line)

    def _is_opened_again_by(self, line: str) -> bool:
        other = Fence.opened_by(line) if line.strip(self._marks[0]) else None
        return other is not None and other._marks.startswith(self._marks)
