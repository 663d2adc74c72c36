"""Replays traces, and the tools built on that. Only the names below are promised to stay."""

from typing import TYPE_CHECKING

from offtrace.tracer.exports import export_lazily

if TYPE_CHECKING:
    from offtrace.replay.engine.report import Mismatch, Skipped
    from offtrace.replay.tools.diff.outcome import Diff, FirstDifference
    from offtrace.replay.tools.diff.runs import diff
    from offtrace.replay.tools.extract.capsule import Capsule, extract
    from offtrace.replay.tools.find_nan.findings import FirstNan
    from offtrace.replay.tools.history.commands import Buffer, Debugger, history
    from offtrace.replay.tools.history.dataflow import Dataflow, Edge
    from offtrace.replay.tools.history.element import Change, History
    from offtrace.replay.tools.reduce.fault import Fault
    from offtrace.replay.tools.reduce.reducer import Reduction, reduce
    from offtrace.replay.tools.replay import Accepted, Report, replay
    from offtrace.replay.tools.repro.reproducer import Reproducer, repro
    from offtrace.replay.tools.sanitize.report import SanitizeReport
    from offtrace.replay.tools.sanitize.sanitizer import sanitize
    from offtrace.replay.tools.tune.tuner import Tuning, tune
    from offtrace.replay.tools.unpack import Unpacked, unpack

__all__ = [
    "Accepted",
    "Buffer",
    "Capsule",
    "Change",
    "Dataflow",
    "Debugger",
    "Diff",
    "Edge",
    "Fault",
    "FirstDifference",
    "FirstNan",
    "History",
    "Mismatch",
    "Reduction",
    "Report",
    "Reproducer",
    "SanitizeReport",
    "Skipped",
    "Tuning",
    "Unpacked",
    "diff",
    "extract",
    "history",
    "reduce",
    "replay",
    "repro",
    "sanitize",
    "tune",
    "unpack",
]  # fmt: skip

_NAMES = {
    "engine.report": ("Mismatch", "Skipped"),
    "tools.diff.outcome": ("Diff", "FirstDifference"),
    "tools.diff.runs": ("diff",),
    "tools.extract.capsule": ("Capsule", "extract"),
    "tools.find_nan.findings": ("FirstNan",),
    "tools.history.commands": ("Buffer", "Debugger", "history"),
    "tools.history.dataflow": ("Dataflow", "Edge"),
    "tools.history.element": ("Change", "History"),
    "tools.reduce.fault": ("Fault",),
    "tools.reduce.reducer": ("Reduction", "reduce"),
    "tools.replay": ("Accepted", "Report", "replay"),
    "tools.repro.reproducer": ("Reproducer", "repro"),
    "tools.sanitize.report": ("SanitizeReport",),
    "tools.sanitize.sanitizer": ("sanitize",),
    "tools.tune.tuner": ("Tuning", "tune"),
    "tools.unpack": ("Unpacked", "unpack"),
}
export_lazily(__name__, {name: module for module, names in _NAMES.items() for name in names})
