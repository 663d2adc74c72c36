"""The results of a row. A row is a function of the `Bench` that measures one round."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A ratio has no unit, and both its sides come from the same round."""

    what: str
    value: float
    unit: str = ""
    at_most: float | None = None
    at_least: float | None = None
    remark: str = ""  # unlike `what`, it may differ between rounds


class MissingError(Exception):
    """Says which tool or device the rest of a row needs."""


class SpoiltError(Exception):
    """A run failed, lost calls or did not replay, so its time means nothing."""
