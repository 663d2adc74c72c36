"""Source code in colour, with its build log."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache

from rich.syntax import Syntax
from rich.text import Text

from offtrace.tracer.analysis.details import Source
from offtrace.ui.tui.lines import Lines
from offtrace.ui.tui.links import styled

_LINES_AT_A_TIME = 1000  # large sources are highlighted only where visible
_LONGEST_LINE = 2000
_ROLES = {
    "Token.Comment.Preproc": "constant",
    "Token.Comment": "comment",
    "Token.Keyword.Type": "object",
    "Token.Keyword": "keyword",
    "Token.Name.Function": "function",
    "Token.Name.Builtin": "function",
    "Token.Literal.String": "string",
    "Token.Literal.Number": "number",
}
# The keywords that kernel languages add to C.
_QUALIFIER = re.compile(r"(__)?(kernel|global|local|constant|private|(read|write)_(only|write))")
_TYPE = re.compile(r"(u?(char|short|int|long)|half|float|double)\d*|(image|sampler)\w*_t")


@lru_cache(4)
def _split(text: str) -> list[str]:
    lines = re.split("\r\n|\n", text.removeprefix("\ufeff").rstrip("\r\n")) if text else []
    return [line[:_LONGEST_LINE].replace("\r", "\\r").expandtabs(4) for line in lines]


@lru_cache(8)
def _coloured(text: str, language: str, part: int) -> list[Text]:
    code = "\n".join(_split(text)[part * _LINES_AT_A_TIME :][:_LINES_AT_A_TIME]) + "\n"
    lexer = Syntax("", language).lexer
    assert lexer
    lines = [styled()]
    for _, kind, token in lexer.get_tokens_unprocessed(code):
        role = next((role for prefix, role in _ROLES.items() if str(kind).startswith(prefix)), "")
        if role in ("", "function") and language == "c":
            role = "keyword" if _QUALIFIER.fullmatch(token) else role
            role = "object" if _TYPE.fullmatch(token) else role
        first, *others = token.split("\n")
        lines[-1].append_text(styled((first, role)))
        lines += [styled((piece, role)) for piece in others]
    return lines


def _line(source: Source, index: int) -> Text:
    part, within = divmod(index, _LINES_AT_A_TIME)
    return _coloured(source.text, source.language, part)[within]


def excerpt(source: Source, count: int) -> Iterator[tuple[int, Text]]:
    """The source's own line and those after it, with their numbers."""
    last = min(source.line + count, len(_split(source.text)) + 1)
    return ((n, _line(source, n - 1)) for n in range(source.line, last) if source.line)


class SourceLines(Lines):
    def __init__(self, id: str) -> None:
        super().__init__(id, "Source")
        self._source = Source()
        self._head: list[Text] = []
        self._marks: Sequence[int] = ()

    def show(self, source: Source | None, title: str = "Source", marks: Sequence[int] = ()) -> None:
        """It opens at the first of the marked lines, or else at the source's own."""
        source, self._marks = source or Source(), marks
        self.placeholder = "The source is neither in the trace nor on this machine."
        if source == self._source:
            return
        self._source, self.indent = source, 0
        self._head = [styled((" options  ", "faint"), source.options)] * bool(source.options)
        for line in _split(source.log.strip()):
            self._head.append(
                styled((" log  ", "faint"), (line, "error" if "error" in line else "warning"))
            )
        self.entitle(title, source.title + ", with its build log at the top" * bool(source.log))
        first = next(iter(marks), source.line)
        self.cursor = len(self._head) + first - 1 if first else 0
        self.changed()
        self.call_after_refresh(self._scroll_to_cursor)

    def _scroll_to_cursor(self) -> None:
        index, is_kernel = self.cursor, not self._marks and self.id == "kernel-source"
        self._show_from(
            index - self.room.height // 8 if is_kernel else index - 2 * self.room.height // 3
        )
        self.place(index)

    @property
    def count(self) -> int:
        return len(self._head) + len(_split(self._source.text))

    def line(self, index: int) -> Text:
        if index < len(self._head):
            return self._head[index]
        index -= len(self._head)
        is_own = index + 1 in (self._marks or [self._source.line])
        number = f"{'▶' * is_own:1}{index + 1:>{len(str(self.count))}}  "
        return styled((number, "kernel" if is_own else "faint"), _line(self._source, index))
