"""The findings of `check`, `replay`, `--find-nan`, `sanitize` and `diff`, in one form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from offtrace.replay.engine import kinds
from offtrace.tracer.analysis.text import counted, duration_text
from offtrace.ui.tui.links import Focus

_DIFFERENCES = {
    each.kind
    for each in (kinds.Differs, kinds.DiffersAfterGap, kinds.NonDeterministic, kinds.Rounding)
} | {each.kind for each in kinds.Differs.__subclasses__()}
_ROLES = {
    "mismatch": "error",
    "faulty": "error",
    "different": "error",
    "found": "error",
    "incomplete": "warning",
}

Plain = dict[str, Any]  # as `--json` prints it


@dataclass(frozen=True)
class Problem:
    role: Literal["error", "warning"]
    label: str  # such as "mismatch", or a rule's name
    call: int
    text: str
    advice: str = ""
    focus: Focus | None = None  # the memory that shows it
    kernel_line: int | None = None


@dataclass
class Outcome:
    """What one command said."""

    title: str
    status: str
    summary: str
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def role(self) -> str:
        return _ROLES.get(self.status, "good")


def of_replay(title: str, report: Plain) -> Outcome:
    summary = f"{counted(report['checks'], 'output')} compared on {report['device']}"
    problems = [
        *(_replayed("error", "mismatch", each, each["message"]) for each in report["mismatches"]),
        *(_replayed("warning", "not checked", each, each["reason"]) for each in report["skipped"]),
    ]
    if nan := report.get("first_nan"):
        name = nan["argument"] if nan["origin"] == "kernel" else None
        first = Problem(
            "error", "NaN", nan["call"], nan["message"], "", Focus(nan["call"], name, seek="nan")
        )
        problems = [first, *(each for each in problems if each.text != first.text)]
        summary = f"launch {nan['launch']} makes the first NaN or infinity"
    summary = "; ".join([*map(_timing_text, report["timings"]), summary])
    return Outcome(title, report["status"], summary, problems, report["notes"])


def _replayed(role: Literal["error", "warning"], label: str, found: Plain, text: str) -> Problem:
    focus = None
    if found["kind"] in _DIFFERENCES:
        focus = Focus(found["call"], found["fields"]["name"], seek="difference")
    return Problem(role, label, found["call"], text, focus=focus)


def _timing_text(timing: Plain) -> str:
    text = f"launch {timing['launch']} takes {duration_text(timing['times']['median_ns'])}"
    if not timing["unchanged"]:
        return text
    change = "within the noise" if timing["noise"] else f"speed-up {timing['speedup']:.2f}x"
    return f"{text}, and {duration_text(timing['unchanged']['median_ns'])} unchanged ({change})"


def of_sanitize(report: Plain) -> Outcome:
    def problems() -> Iterator[Problem]:
        for each in report["findings"]:
            seek: Literal["nan"] | None = "nan" if each["rule"] == "nan" else None
            focus = Focus(each["call"], each["object"], each.get("offset"), seek)
            yield Problem(
                each["severity"], each["rule"], each["call"], each["message"], each["advice"],
                focus if each["object"] or each["launch"] is not None else None,
                (each["kernel_site"] or {}).get("line"),
            )  # fmt: skip

    notes = [
        f"not checked: {', '.join(u['rules'])}, for {u['what']}: {u['why']}"
        for u in report["unchecked"]
    ]
    found = counted(len(report["findings"]), "finding")
    summary = f"{found} in {counted(report['launches'], 'launch', 'launches')}"
    return Outcome("Sanitize", report["status"], summary, list(problems()), notes)


def of_diff(report: Plain) -> Outcome:
    launches = counted(report["launches"], "launch", "launches")
    summary = f"{launches} and {counted(report['checks'], 'read-back')} compared"
    problems = [
        Problem("warning", "not compared", s["call"], s["reason"]) for s in report["skipped"]
    ]
    if first := report["first_difference"]:
        causes = [f"{what}: {how}" for what, how in first["differed"].items() if how]
        same = [what for what, how in first["differed"].items() if not how]
        advice = "; ".join(
            [*causes, *[f"the same: {', '.join(same)}"] * bool(same), *first["advice"]]
        )
        focus = Focus(first["call"], first["argument"], seek="difference")
        problems.insert(
            0, Problem("error", "first difference", first["call"], first["message"], advice, focus)
        )
    return Outcome("Diff", report["status"], summary, problems, report["notes"])
