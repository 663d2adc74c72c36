"""Failures that the user can fix. Each message gives the cause and the remedy."""


class OfftraceError(Exception):
    """Something could not be done. Commands print the message and exit with `exit_code`."""

    exit_code = 2


class RecordError(OfftraceError):
    """A recording could not begin."""

    def __init__(self, message: str, exit_code: int = 125) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def unexpected(error: Exception, where: str = "") -> OfftraceError:
    """An exception that nothing handled: a bug, or a trace whose calls contradict each other."""
    return OfftraceError(
        f"unexpected error{where} ({error!r}). If the trace was changed after it was recorded, it "
        "contradicts itself: check it with info --verify, or record it again. "
        "Otherwise this is a bug in offtrace, and OFFTRACE_DEBUG=1 shows where"
    )
