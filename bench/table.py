"""Prints figures as a Markdown table, a row's lines as soon as its rounds are over."""

import statistics
from collections.abc import Sequence

from bench.figures import Figure

_WIDTHS = (9, 58, 16, 22, 19, 6)


def print_head() -> None:
    _print_line("row", "figure", "median", "least to most", "target", "")
    _print_line(*("-" * width for width in _WIDTHS))


def print_figure(row: str, rounds: Sequence[Figure]) -> None:
    figure, values = rounds[0], [each.value for each in rounds]
    median, target, met = statistics.median(values), "", None
    if figure.at_most is not None:
        target, met = f"at most {figure.at_most:,g}", median <= figure.at_most
    if figure.at_least is not None:
        target, met = f"at least {figure.at_least:,g}", median >= figure.at_least
    _print_line(
        row,
        ", ".join([figure.what, *dict.fromkeys(each.remark for each in rounds if each.remark)]),
        _number(median) + (f" {figure.unit}" if figure.unit else "\N{MULTIPLICATION SIGN}"),
        f"{_number(min(values))} to {_number(max(values))}" if len(values) > 1 else "",
        target,
        {None: "", True: "met", False: "MISSED"}[met],
    )


def print_remark(row: str, text: str) -> None:
    _print_line(row, " ".join(text.split()).replace("|", "\\|"), "", "", "", "")


def _number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"


def _print_line(*cells: str) -> None:
    print("|", " | ".join(map(str.ljust, cells, _WIDTHS)), "|", flush=True)
