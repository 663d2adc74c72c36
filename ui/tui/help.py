"""The list of keys."""

from collections.abc import Iterator

from offtrace.ui.tui.dialogs import Sheet
from offtrace.ui.tui.lines import Page
from offtrace.ui.tui.links import BLANK, Row, styled, wrapped

_KEYS = {
    "Everywhere": {
        "1 … 6": "Overview, Calls, Kernels, Objects, Timeline, Data",
        "Enter": "follow the line, as to an object or to its data",
        "Backspace Esc": "go back; Esc also ends a search or a filter",
        "Tab  z": "next pane; this pane alone",
        ":": "go to 812, launch 7 or buffer#3",
        "] [  e E": "next and previous launch; error, mismatch or finding",
        "s": "the call's line of the program, and its kernel's source",
        "/  n N": "search this pane; next and previous",
        "f": "filter the calls",
        "L  q": "light or dark; quit",
    },
    "Running the trace's code (asks once)": {
        "r": "replay, and go to the first mismatch",
        "S  F": "sanitize; find the first NaN",
        "K  U": "edit the kernel in $EDITOR and try it; drop the edit",
        "x": "extract the launch into a capsule",
    },
    "Data": {
        "Enter": "the history of the element under the cursor",
        "] [  } {": "next and previous launch: this buffer; its output",
        ". ,": "next and previous buffer of this call, then of others",
        "v  M": "after, before or both; hide or show what changed",
        "@  c C  !": "go to 512 or 5,3; next and previous change; first NaN",
        "+ - 0  wheel": "zoom a picture; arrows, Shift-arrows and dragging pan",
        "m  t T  w": "numbers, picture or hex; the type; the picture's width",
    },
    "Kernels": {"o": "sort kernels or launches in another order"},
    "Timeline": {
        "+ -  wheel": "zoom; c closes in on the call, and 0 shows all",
        "h l  drag": "pan",
        "j k  click": "select a call",
    },
    "Diff, with two traces": {
        "7  D": "the runs side by side; compare them by a replay",
        "Enter": "the values of both, at the first that differs",
    },
    "Moving": {
        "j k  ↓ ↑": "a line",
        "Space b  d u": "a page; half a page",
        "g G": "the start; the end, which follows a live trace",
        "h l  ← →": "sideways",
    },
    "Filters": {
        "read blur": "a part of a function's or a kernel's name",
        "function:GLOB": "also kernel:GLOB, thread:4021 and line:saxpy.c:17",
        "site:main.c:9": "calls made from that line or function",
        "buffer#3": "calls that name or use the object; object:x for a variable",
        ">1ms <200ns": "by time on the device, or else in the call",
        "error launch": "failed calls; launches; also inner, which i hides and shows",
        "-WORD": "leave those out",
    },
}


def help_sheet(tab: str) -> Sheet:
    """The keys of the tab in view come first."""
    page = Page("help", "Keys")
    return Sheet([page], lambda: page.show(lambda width: list(_rows(tab, width))[:-1]))


def _rows(tab: str, width: int) -> Iterator[Row]:
    for title in sorted(_KEYS, key=lambda title: not title.startswith(tab)):
        yield Row(styled((f" {title}", "heading")))
        for key, meaning in _KEYS[title].items():
            yield from wrapped(styled((f"   {key:<15}", "key")), styled(meaning), width)
        yield BLANK
