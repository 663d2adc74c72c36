"""Works in rounds, as rounds.h describes. ctypes releases the GIL during each failing call."""

import ctypes
import sys
import threading

opencl, libc = ctypes.CDLL("libOpenCL.so.1"), ctypes.CDLL(None)


def größe():
    return opencl.clFinish(None)  # inner


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(_left, _right):
    return größe()  # compare


def work():
    libc.qsort(ctypes.create_string_buffer(2), 2, 1, compare)  # sort
    for blank_lines in range(3):  # each code object is likely to get the address of the last
        exec("\n" * blank_lines + "opencl.clFlush(None)")
    thread = threading.Thread(target=größe)
    thread.start()
    thread.join()


while True:
    work()  # round
    print("round", flush=True)
    if not sys.stdin.read(1):
        break
