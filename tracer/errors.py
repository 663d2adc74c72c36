"""The failures that are the user's to mend. Each message gives the cause and the remedy."""


class OfftraceError(Exception):
    """Something could not be done. Commands print the message and exit with `exit_code`."""

    exit_code = 2


class RecordError(OfftraceError):
    """A recording could not begin."""

    def __init__(self, message: str, exit_code: int = 125) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def unexpected(error: Exception, where: str = "") -> OfftraceError:
    """Calls that fit the format but not each other can trip any code that follows them."""
    return OfftraceError(
        f"unexpected error{where} ({error!r}). If the trace was changed after it was recorded, it "
        "contradicts itself: `offtrace info --verify` may say how, and recording again mends it. "
        "Otherwise this is a bug in offtrace, and OFFTRACE_DEBUG=1 shows where"
    )
