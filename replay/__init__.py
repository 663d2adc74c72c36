"""Replays traces and checks their results. Only the names below are promised to stay."""

from offtrace.replay.report import Mismatch, Report, Skipped
from offtrace.replay.verdict import replay

__all__ = ["Mismatch", "Report", "Skipped", "replay"]
