"""The entry point. It starts a command's second process first, so that both load at once."""

import gc
import signal
import sys

_REPLAYING = ("replay", "sanitize", "extract", "tune", "diff", "history", "reduce", "devices")


def main() -> None:
    gc.set_threshold(20_000)  # else it runs hundreds of times during the imports
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # no traceback before `run` handles it
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # A channel to that process must not take the place of a standard stream that is closed.
    if sys.argv[1:] and sys.stdin and sys.stdout and sys.stderr:
        _start_second_process(sys.argv[1])
    from offtrace.ui.cli.group import run

    try:
        run()
    finally:
        gc.freeze()  # else Python looks through every module for garbage as it exits


def _start_second_process(command: str) -> None:
    if command == "record":
        from offtrace.tracer.recorder.hooking import start_injector_early

        start_injector_early()
        gc.set_threshold(100_000)  # even one pass during the imports delays the program
    elif command in _REPLAYING:
        from offtrace.replay.engine.spawning import start_server_early

        start_server_early()
