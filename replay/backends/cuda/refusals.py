"""Says which limit a failed launch broke. These are the same on every GPU that CUDA supports."""

import math

from offtrace.replay.backends.cuda.driver import status_name
from offtrace.replay.backends.cuda.launches import Shape
from offtrace.replay.backends.shared.changes import sizes_text
from offtrace.replay.engine.messages import Refusal
from offtrace.tracer.trace.call import Call

MOST_THREADS = 1024
_LARGEST = {"grid": ((1 << 31) - 1, 65535, 65535), "block": (1024, 1024, 64)}
_USUAL_SHARED_BYTES = 48 << 10
_BY_STATUS = {
    "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES": (
        "a block needs more registers than the GPU has",
        "Use fewer threads in a block, or give the kernel __launch_bounds__.",
    ),
    "CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE": (
        "its blocks do not all fit on the GPU at once",
        "Size the grid with cudaOccupancyMaxActiveBlocksPerMultiprocessor.",
    ),
}


def explain(call: Call) -> Refusal | None:
    if call.args.get("config", True) and (broken := _broken_limit(Shape.of(call))):
        return Refusal(call.id, *broken)
    known = _BY_STATUS.get(status_name(call.status))
    return known and Refusal(call.id, *known)


def _broken_limit(shape: Shape) -> tuple[str, str] | None:
    sizes, shared_bytes = {"grid": shape.sizes[:3], "block": shape.sizes[3:6]}, shape.sizes[6]
    if (threads := math.prod(sizes["block"])) > MOST_THREADS:
        why = f"a block of {sizes_text(sizes['block'])} has {threads:,} threads"
        return f"{why}, and the limit is {MOST_THREADS:,}", "Use smaller blocks, and more of them."
    for what, each in sizes.items():
        if not all(each):
            advice = "Round the number of blocks up, and skip the launch if there is no work."
            return f"its {what} is {sizes_text(each)}, and no size may be 0", advice
        for axis, size, most in zip("xyz", each, _LARGEST[what], strict=True):
            if size > most:
                why = f"its {what} has {size:,} in {axis}, and the limit is {most:,}"
                return why, "Put the longest dimension in x, or loop over it in the kernel."
    if shared_bytes > _USUAL_SHARED_BYTES:
        return (
            f"it asks for {shared_bytes:,} bytes of shared memory, and the limit is "
            f"{_USUAL_SHARED_BYTES:,} unless the program raises it",
            "Set cudaFuncAttributeMaxDynamicSharedMemorySize, or use less than the GPU has.",
        )
    return None
