"""Replays traces and checks their results. Only the names below are promised to stay."""

from typing import TYPE_CHECKING

from offtrace.tracer.exports import export_lazily

if TYPE_CHECKING:
    from offtrace.replay.api import replay
    from offtrace.replay.report import Mismatch, Report, Skipped

__all__ = ["Mismatch", "Report", "Skipped", "replay"]

export_lazily(
    __name__, {"replay": "api", "Mismatch": "report", "Report": "report", "Skipped": "report"}
)
