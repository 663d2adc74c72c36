"""The child process in which drivers run. It does one task and reports to its parent."""

import ctypes
import errno
import gc
import mmap
import os
import signal
import sys
from multiprocessing.connection import Connection

from offtrace.replay.engine.channel import sender
from offtrace.replay.engine.fork_server import serve
from offtrace.replay.engine.heartbeat import CURRENT_CALL, STARTING
from offtrace.replay.engine.messages import Finished
from offtrace.tracer.errors import OfftraceError, unexpected
from offtrace.tracer.own_process import tune_process

_PR_SET_PDEATHSIG = 1


def main() -> None:
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends us
    descriptors = [*map(int, sys.argv[1:])]
    if len(descriptors) == 1:
        gc.disable()  # imports leave no garbage
        from offtrace.replay.engine.preloading import preload

        descriptors = serve(descriptors[0], preload)
        gc.enable()
    channel_descriptor, heartbeat_descriptor, output_descriptor = descriptors
    libc = ctypes.CDLL(None)
    libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    # Opened again, so that the parent keeps a position of its own to read from.
    os.dup2(os.open(f"/proc/self/fd/{output_descriptor}", os.O_WRONLY | os.O_APPEND), 1)
    libc.setlinebuf(ctypes.c_void_p.in_dll(libc, "stdout"))  # a crash loses no line
    os.set_inheritable(channel_descriptor, False)
    channel, send = Connection(channel_descriptor), sender(channel_descriptor)
    heartbeat = memoryview(mmap.mmap(heartbeat_descriptor, 0)).cast("q")
    try:
        task = channel.recv()
    except EOFError:  # the parent was ended while we started
        return
    try:
        task(send, heartbeat)
    except OfftraceError as error:
        send(error)
    except Exception as error:
        if os.environ.get("OFFTRACE_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        send(_explained(error, heartbeat[CURRENT_CALL]))
    libc.fflush(None)  # what kernels printed
    send(Finished([name for name in sys.modules if name.startswith("offtrace.")]))
    os._exit(0)  # drivers may hang or crash in their exit handlers


def _explained(error: Exception, call: int) -> Exception:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return error  # the parent names the folder: here, tempfile would skip a full one
    return unexpected(error, f" in the replay of call {call}" * (call != STARTING))


if __name__ == "__main__":
    main()
