"""The rules that a replay with guard zones finds."""

from offtrace.replay.tools.sanitize.session import Session


def check_launches(session: Session) -> None:
    session.leave_unchecked(["out-of-bounds"], "all launches", "this rule is not built yet")
