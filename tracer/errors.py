"""The failures that are the user's to mend. Each message gives the cause and the remedy."""


class OfftraceError(Exception):
    """Something could not be done. Commands print the message and exit with `exit_code`."""

    exit_code = 2


class RecordError(OfftraceError):
    """A recording could not begin."""

    def __init__(self, message: str, exit_code: int = 125) -> None:
        super().__init__(message)
        self.exit_code = exit_code
