"""Replays traces and checks their results. Only the names below are promised to stay."""

from offtrace.replay.api import replay
from offtrace.replay.report import Mismatch, Report, Skipped

__all__ = ["Mismatch", "Report", "Skipped", "replay"]
