"""The child process in which drivers run. It does one task and tells its parent as it goes."""

import ctypes
import mmap
import os
import signal
import sys
from multiprocessing.connection import Connection

from offtrace.replay.job import CURRENT_CALL, Finished
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.own_process import tune_process

_PR_SET_PDEATHSIG = 1


def main() -> None:
    tune_process()
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    channel_descriptor, pulse_descriptor = map(int, sys.argv[1:])
    os.set_inheritable(channel_descriptor, False)
    channel = Connection(channel_descriptor)
    pulse = memoryview(mmap.mmap(pulse_descriptor, 0)).cast("q")
    task = channel.recv()
    try:
        task(channel.send, pulse)
    except OfftraceError as error:
        channel.send(OfftraceError(str(error)))
    except Exception as error:
        if os.environ.get("OFFTRACE_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        channel.send(
            OfftraceError(
                f"the replayer failed at call {pulse[CURRENT_CALL]} ({error!r}); the trace is "
                "malformed or this is a bug in offtrace: set OFFTRACE_DEBUG=1 to see where"
            )
        )
    libc.fflush(None)  # what kernels printed
    channel.send(Finished())
    os._exit(0)  # drivers may hang or crash in their exit handlers


if __name__ == "__main__":
    main()
