"""Rows of text with link targets."""

from typing import Literal, NamedTuple

from rich.text import Text

from offtrace.replay.tools.history.flow import Part
from offtrace.tracer.analysis.text import printable
from offtrace.ui.tui.palette import console_of


class Focus(NamedTuple):
    """What the Data tab is to show. What is left out, it chooses."""

    call: int
    memory: Part | str | None = None
    offset: int | None = None  # of the element, in bytes
    seek: Literal["difference", "nan"] | None = None  # the first such element
    item: int | None = None  # among those of the call
    piece: int | None = None  # among the bytes that the call itself carries

    @property
    def name(self) -> str:
        return self.memory.name if isinstance(self.memory, Part) else self.memory or ""


class Link(NamedTuple):
    kind: Literal["call", "object", "kernel", "filter", "memory", "source", "tree", "key"]
    target: int | str | Focus


class Row(NamedTuple):
    text: Text
    link: Link | None = None


def styled(*parts: str | tuple[str, str] | Text) -> Text:
    """Joins texts, each with its role. Control codes and markup are shown as plain text."""
    line = Text(no_wrap=True, end="")
    for part in parts:
        if isinstance(part, Text):
            line.append_text(part)
        else:
            text, role = (part, "") if isinstance(part, str) else part
            line.append(printable(text), role)
    return line


def fitted(text: Text, width: int) -> Text:
    text.truncate(max(width, 1), overflow="ellipsis", pad=True)
    return text


def wrapped(lead: Text, body: Text, width: int, link: Link | None = None) -> list[Row]:
    """The lines after the first are indented as far as the lead."""
    room = max(width - lead.cell_len, 12)
    lines = body.wrap(console_of(True), room, no_wrap=False) if body.cell_len > room else [body]
    indent = " " * lead.cell_len
    return [
        Row(styled(indent, line)) if number else Row(styled(lead, line), link)
        for number, line in enumerate(lines)
    ]


BLANK = Row(Text())
