"""Other inputs for a launch. The recorded ones may hide a fault, as zeros do in a sum."""

import numpy as np

from offtrace.replay.engine.floats import guessed_dtype
from offtrace.replay.engine.launch import Operand
from offtrace.replay.engine.launch_outputs import attached_mask
from offtrace.replay.engine.region import Bytes
from offtrace.replay.tools.edit.bench import Bench, Contents

# Integers may be indices or sizes, so a kernel may not survive the second.
VARIATIONS = ("floats", "floats and integers")


def varied_inputs(bench: Bench, variation: str, dtype: str | None) -> Contents:
    random, varied = np.random.default_rng(0), {}
    for key, operand in bench.operands.items():
        old = bench.inputs[key]
        new = _varied(old, dtype or _dtype_of(operand, old), random, variation != "floats")
        varied[key] = np.where(attached_mask(operand), old, new) if operand.attached else new
    return varied


def _dtype_of(operand: Operand, data: Bytes) -> str:
    """Pairs of usual floats are also usual doubles, so float32 suits zeros of either type."""
    return operand.dtype() or (guessed_dtype(data) or "uint64" if data.any() else "float32")


def _varied(data: Bytes, dtype: str, random: np.random.Generator, integers_too: bool) -> Bytes:
    varied = data.copy()
    values = varied[: len(data) - len(data) % np.dtype(dtype).itemsize].view(dtype)
    if values.dtype.kind == "f":
        values[:] = random.uniform(0.25, 1.25, len(values))
    elif integers_too and len(values) and (values == values[0]).all():
        steps = random.integers(0, 2, len(values)).astype(dtype)
        values[:] = values - steps if values[0] > 0 else values + steps
    elif integers_too:
        random.shuffle(values)  # which keeps indices within their range
    return varied
