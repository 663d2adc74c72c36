"""Replays traces and checks their results. Only the names below are promised to stay."""

from typing import TYPE_CHECKING

from offtrace.tracer.exports import export_lazily

if TYPE_CHECKING:
    from offtrace.replay.engine.report import Mismatch, Report, Skipped
    from offtrace.replay.tools.replay import replay

__all__ = ["Mismatch", "Report", "Skipped", "replay"]

export_lazily(
    __name__,
    {
        "replay": "tools.replay",
        "Mismatch": "engine.report",
        "Report": "engine.report",
        "Skipped": "engine.report",
    },
)
