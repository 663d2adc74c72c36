"""The words in which the command and the browser tell a history."""

from offtrace.replay.tools.history.dataflow import Edge
from offtrace.replay.tools.history.element import Change, History, Value
from offtrace.tracer.trace.symbols import short_name

_DEEDS = {"host": "written by the host", "initial": "first contents"}


def value_text(value: Value | None) -> str:
    if value is None:
        return "unwritten"
    return f"({', '.join(map(str, value))})" if isinstance(value, list) else str(value)


def place_text(about: Change | History) -> str:
    """To follow an object's name."""
    return f" {about.pixel}" if about.pixel else f"[{about.element}]"


def command_text(command: Change | Edge) -> str:
    if command.kind == "launch":
        return f"launch {command.launch} {short_name(command.kernel)}"
    text = _DEEDS.get(command.kind, command.kind)
    if isinstance(command, Change) and command.source:
        return f"{text} from {command.source}" + ", through the host" * (command.kind != "copy")
    return text


def site_text(command: Change | Edge) -> str:
    site = command.site
    return f"{site['file']}:{site['line']}" if site and site["line"] else ""
