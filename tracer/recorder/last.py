"""How much of the recent past `--last` keeps, and what `--stop-on` ends a recording at."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from offtrace.tracer.agent import layout
from offtrace.tracer.errors import RecordError
from offtrace.tracer.recorder.options import Options

SMALLEST_SIZE = 64_000
_MOST = 1 << 56  # the agent multiplies the limits
_SECONDS_IN = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_CAUSES = {"nan": layout.STOP_ON_NAN, "error": layout.STOP_ON_ERROR}


class Last(NamedTuple):
    """All but one are zero."""

    launches: int = 0
    size: int = 0
    time_ns: int = 0


def size_in(text: str) -> int | None:
    """The bytes in 500M, 2G or 1.5GiB."""
    parts = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) ?(?:([kmgt])(i?))?b?", text.lower())
    if not parts:
        return None
    return int(float(parts[1]) * (1024 if parts[3] else 1000) ** " kmgt".index(parts[2] or " "))


def parse_last(value: int | str) -> Last:
    """A bare number counts launches. 5m is minutes, and 5M is megabytes."""
    text = str(value).strip()
    if re.fullmatch(r"\d[\d_,]{0,24}", text):
        last = Last(launches=min(int(re.sub("[_,]", "", text)), _MOST))
    elif time := re.fullmatch(rf"(\d{{1,20}}(?:\.\d+)?) ?({'|'.join(_SECONDS_IN)})", text):
        last = Last(time_ns=min(int(float(time[1]) * _SECONDS_IN[time[2]] * 1e9), _MOST))
    elif text[-1:].isalpha() and (size := size_in(text)) is not None:
        if size < SMALLEST_SIZE:
            raise RecordError(
                f"--last {text} is a size that leaves no room for calls; allow 64k or more, or "
                "write a number of launches in full"
            )
        last = Last(size=min(size, _MOST))
    else:
        raise RecordError(
            f"--last {text!r} is no number of launches, size or time; write it as 1000, 500M or 30s"
        )
    if not any(last):
        raise RecordError(f"--last {text} keeps nothing; allow more than 0")
    return last


def parse_causes(causes: str | Iterable[str]) -> int:
    """As the bits of the session's `stop_on`."""
    names = set(causes.replace(" ", "").lower().split(",") if isinstance(causes, str) else causes)
    if unknown := sorted(names - _CAUSES.keys()):
        raise RecordError(f"--stop-on does not know {unknown[0]!r}; write nan, error or nan,error")
    return sum(_CAUSES[name] for name in names)


def last_of(options: Options) -> Last | None:
    """Also refuses the options that contradict it."""
    if (value := options.get("last")) is None:
        return None
    for other in ("launches", "kernel", "max_size"):
        if options.get(other):
            flag = other.replace("_", "-")
            raise RecordError(f"--last and --{flag} each choose what is kept; drop one")
    return parse_last(value)


def causes_of(options: Options) -> int:
    causes = parse_causes(options.get("stop_on") or ())
    if causes & layout.STOP_ON_NAN and options.get("calls_only"):
        raise RecordError("--stop-on nan looks at the data that --calls-only leaves out; drop one")
    return causes
