"""Parses what compute-sanitizer prints."""

import posixpath
import re
from typing import Literal, NamedTuple

from offtrace.tracer.trace.stacks import Site

_PREFIX = "========= "
_ACCESS = re.compile(r"Invalid (?:__(\w+)__ )?(read|write|atomic)\b.*? of size (\d+)")
_PLACE = re.compile(r"(?:\bat|Device Frame:) (\S+?)(?:\+0x[0-9a-f]+)?(?: in (.+?):(\d+))?(?: \[|$)")
_THREAD = re.compile(r"by (thread \([\d,]+\)) in (block \([\d,]+\))")
_ADDRESS = re.compile(r"(?:Address|Access to|Access at) (0x[0-9a-f]+) is")
_NEAREST = re.compile(r"nearest allocation at (0x[0-9a-f]+)")
_RACE = re.compile(r"(Error|Warning): .*Race reported between")
_TOOLS_OWN = re.compile(r"COMPUTE-SANITIZER|\w+ SUMMARY|Target application returned")
_TOOLS_TROUBLE = re.compile(r"(Error|Fatal|Internal Sanitizer \w+): |Unable to|Could not")


class Place(NamedTuple):
    symbol: str  # mangled; of the kernel, or of a function that it calls
    site: Site | None


class Report(NamedTuple):
    kind: Literal["access", "race", "barrier", "other"]
    title: str  # in the tool's words
    places: list[Place]
    is_warning: bool = False
    access: Literal["read", "write"] | None = None
    space: str = ""  # "global", "shared" or "local"
    size: int = 0
    address: int | None = None
    nearest: int | None = None  # the start of an allocation
    is_misaligned: bool = False
    thread: str = ""


class Log(NamedTuple):
    reports: list[Report]
    trouble: str  # why the tool may not have checked everything


def parse(text: str) -> Log:
    paragraphs: list[list[str]] = []
    for line in text.splitlines():
        if line.startswith(_PREFIX) and (rest := line.removeprefix(_PREFIX)).strip():
            if rest.startswith(" ") and paragraphs:
                paragraphs[-1].append(rest.strip())
            else:
                paragraphs.append([rest.strip()])
    reports, troubles = [], []
    for lines in paragraphs:
        if _TOOLS_TROUBLE.match(lines[0]) and not _RACE.match(lines[0]):
            troubles.append(lines[0])
        elif not _TOOLS_OWN.match(lines[0]) and (report := _report(lines)).places:
            reports.append(report)
    if not (reports or "SUMMARY" in text):
        troubles.append("it gave no summary")
    return Log(reports, next(iter(troubles), ""))


def _place(found: re.Match[str]) -> Place:
    symbol, path, line = found.groups()
    site = Site(function=None, file=posixpath.basename(path), line=int(line)) if path else None
    return Place(symbol, site)


def _report(lines: list[str]) -> Report:
    title, text = lines[0], "\n".join(lines)
    if race := _RACE.match(title):
        places = [_place(found) for line in lines if (found := _PLACE.search(line))]
        return Report("race", title, places, is_warning=race[1] == "Warning")
    frames = (line for line in lines[1:] if line.startswith(("at ", "Device Frame")))
    places = [_place(found) for line in frames if (found := _PLACE.search(line))]
    thread = " of ".join(found.groups()) if (found := _THREAD.search(text)) else ""
    if not (access := _ACCESS.match(title)):
        return Report(
            "barrier" if "Barrier error" in title else "other", title, places, thread=thread
        )
    address, nearest = (
        int(found[1], 16) if (found := each.search(text)) else None for each in (_ADDRESS, _NEAREST)
    )
    return Report(
        "access", title, places, False, "read" if access[2] == "read" else "write", access[1] or "",
        int(access[3]), address, nearest, "is misaligned" in text, thread,
    )  # fmt: skip
