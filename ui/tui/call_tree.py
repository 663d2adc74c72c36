"""Draws the time by call site as a tree."""

from collections.abc import Iterator

from offtrace.tracer.analysis.call_tree import Node
from offtrace.tracer.analysis.filters import term
from offtrace.tracer.analysis.text import duration_text
from offtrace.ui.tui.charts import bar
from offtrace.ui.tui.links import Link, Row, fitted, styled

_FIGURES = 20  # columns


def tree_rows(root: Node, width: int, most: int) -> Iterator[Row]:
    """The `most` lines that took longest. A caller takes at least as long, so they are a tree."""
    nodes = root.by_time()
    for node in nodes:
        nodes += node.by_time()
    shown = {id(node) for node in sorted(nodes, key=lambda node: -node.total_ns)[:most]}
    bar_width = max(0, min(width - 72, 16))
    name_width = width - _FIGURES - bar_width - 3

    def rows(parent: Node, indent: str) -> Iterator[Row]:
        children = [node for node in parent.by_time() if id(node) in shown]
        for node in children:
            is_last = node is children[-1]
            branch, rail = ("", "") if parent is root else ("└ ", "  ") if is_last else ("├ ", "│ ")
            called = "".join(f"  {name}" for name, _ in node.times.most_common(1))
            name = styled((f" {indent}{branch}", "rule"), str(node.frame), (called, "faint"))
            line = styled(
                fitted(name, name_width),
                f"{node.calls:>10,}{duration_text(node.total_ns):>10}  ",
                (bar(node.total_ns / (root.total_ns or 1), bar_width), "in-green"),
            )
            yield Row(line, Link("filter", term("site", str(node.frame))))
            yield from rows(node, indent + rail)

    title = fitted(styled((" Time by call site", "heading")), name_width)
    yield Row(styled(title, (f"{'Calls':>10}{'In calls':>10}", "faint")))
    yield from rows(root, "")
    if more := len(nodes) - len(shown):
        yield Row(styled((f" {more:,} more  ↵ to view", "comment")), Link("tree", 0))
    if not any(node.frame and node.frame.line for node in nodes):
        yield Row(styled((" For lines, build the program with -g.", "comment")))
