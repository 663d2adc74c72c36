"""Compares the memory that a launch was given in two runs."""

from collections.abc import Iterator
from dataclasses import replace

from offtrace.replay.tools.diff.buffer_diff import BufferDiff
from offtrace.replay.tools.diff.capture_probes import Memory
from offtrace.replay.tools.diff.launch_config import listed
from offtrace.replay.tools.diff.outcome import FirstDifference


def operand_pairs(a: list[Memory], b: list[Memory]) -> Iterator[tuple[Memory, Memory]]:
    """A program may set its arguments in any order."""
    if len({memory.argument for memory in a}) == len(a):
        a, b = (sorted(side, key=lambda memory: memory.argument) for side in (a, b))
    return zip(a, b, strict=False)


def add_input_differences(
    found: FirstDifference, a: list[Memory], b: list[Memory], buffer_diff: BufferDiff, poison: int
) -> None:
    """Calls the inputs the same only if all of them were seen in both runs, and are equal."""
    exact = replace(buffer_diff, tolerance=replace(buffer_diff.tolerance, rtol=0, atol=0))
    texts, are_known = [], bool(a) and len(a) == len(b)
    for one, other in operand_pairs(a, b):
        if one.before is None or other.before is None:
            are_known = False
            continue
        if len(one.before) != len(other.before):
            texts.append(
                f"{one.title} has {len(one.before):,} bytes in A, {len(other.before):,} in B"
            )
            continue
        versions, written = (one.title, one.before, other.before, one.dtype, one.grid), None
        if one.replayed_before is not None and other.replayed_before is not None:
            written = (one.replayed_before != poison) | (other.replayed_before != poison)
        if discrepancy := exact.compare(*versions, written):
            is_small = not buffer_diff.compare(*versions, written)
            texts.append(discrepancy.text + ", within the tolerance" * is_small)
        elif discrepancy := exact.compare(*versions):
            are_known = False
            found.advice.append(
                f"before the launch, in memory that nobody had written, {discrepancy.text}. "
                "If the kernel reads it, that is the cause"
            )
    if texts or are_known:
        found.differed = {"inputs": listed(texts)} | found.differed
