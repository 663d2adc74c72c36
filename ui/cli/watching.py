"""Records in a process of its own while the browser shows the trace."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder.recording import Recording
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.cli.view import require_terminal

Recorder = Callable[[Callable[[Recording], None]], Recording]


def watched(record: Recorder) -> Recording:
    """`record` is given a function to call with its progress, and must end at a SIGTERM.

    In one process, drawing would compete with the recorder and slow the program down.
    """
    require_terminal()
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    recorder = context.Process(target=_record, args=(record, theirs))
    recorder.start()
    theirs.close()
    try:
        from offtrace.ui.tui.app import browse

        with Trace(_received(ours).path) as trace:
            browse(trace, live=True)
        recorder.terminate()
        return _received(ours)
    finally:
        recorder.terminate()
        recorder.join()


def _record(record: Recorder, results: Connection) -> None:
    """Sends the recording as it begins and as it ends, or else the failure."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # `record` handles them while it records
    begun = False

    def tell(recording: Recording) -> None:
        nonlocal begun
        if not begun:
            begun = True
            results.send(recording)

    try:
        recording = record(tell)
        tell(recording)
        results.send(recording)
    except OfftraceError as error:
        results.send(str(error))


def _received(results: Connection) -> Recording:
    try:
        result: Recording | str = results.recv()
    except EOFError:
        result = "the recorder was killed; the trace holds what it had written"
    if isinstance(result, str):
        raise OfftraceError(result)
    return result
