"""deep_calls.py CALLS DEPTH: as deep_calls.c, through pyopencl and on the first platform."""

import sys
import time

import pyopencl


def descend(queue: pyopencl.CommandQueue, calls: int, depth: int) -> None:
    if depth > 1:
        descend(queue, calls, depth - 1)
        return
    for _ in range(calls):
        queue.flush()


first_queue = pyopencl.CommandQueue(pyopencl.create_some_context(interactive=False))
start = time.perf_counter()
descend(first_queue, *map(int, sys.argv[1:]))
print(time.perf_counter() - start)
