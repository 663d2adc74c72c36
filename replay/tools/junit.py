"""Reports replays and `sanitize` as JUnit XML."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from xml.etree import ElementTree

from offtrace.replay.engine.report import Report
from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, check_output, other_kind, written_whole

if TYPE_CHECKING:
    from offtrace.replay.tools.sanitize.report import SanitizeReport

_OUTPUT = "system-out"
_TAGS = {"mismatch": "failure", "incomplete": "skipped"}


class Case(NamedTuple):
    name: str
    seconds: float
    parts: dict[str, list[str]]  # lines by tag; the first line is the message


def replay_case(file: Path, seconds: float, report: Report | OfftraceError) -> Case:
    if isinstance(report, OfftraceError):
        return Case(str(file), seconds, {"error": [str(report)]})
    findings = [f"call {each.call}: {each.message}" for each in report.mismatches]
    findings += [f"call {each.call}, skipped: {each.reason}" for each in report.skipped]
    parts = {_TAGS[report.status]: findings} if report.status in _TAGS else {}
    work = f"launches: {report.launches}, read-backs checked: {report.checks}"
    parts[_OUTPUT] = [f"{report.status} on {report.device}; {work}", *report.notes]
    return Case(str(file), seconds, parts)


def sanitize_cases(report: "SanitizeReport", seconds: float) -> list[Case]:
    """One for each finding, and for each part that was not checked."""
    named = [
        (
            f"{each.rule} at call {each.call}",
            "failure" if each.severity == "error" else _OUTPUT,
            [each.headline, *each.details(), each.advice],
        )
        for each in report.findings
    ]
    named += [(part.what, "skipped", [str(part)]) for part in report.unchecked]
    named = named or [("clean", _OUTPUT, [f"launches: {report.launches}"])]
    share = seconds / len(named)
    return [Case(f"{report.file}: {name}", share, {tag: lines}) for name, tag, lines in named]


@contextlib.contextmanager
def junit_report(
    path: Path | None, command: str, others: Sequence[AnyPath], *, force: bool
) -> Iterator[list[Case]]:
    """Writes the cases that are added to the list. `others` are the files that it must not be."""
    cases: list[Case] = []
    if not path:
        yield cases
        return
    if path.suffix == ".offtrace" and not force:
        raise OfftraceError(f"--junit would overwrite the trace {path}; name an XML file")
    check_output(path, other_kind("a JUnit report", b"<testsuite"), others, force=force)
    with written_whole(path) as file:
        yield cases
        file.write(_xml(command, cases))


def _xml(command: str, cases: Sequence[Case]) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=f"offtrace {command}")
    for case in cases:
        about = {"name": _text(case.name), "time": f"{case.seconds:.3f}"}
        element = ElementTree.SubElement(suite, "testcase", about, classname=f"offtrace.{command}")
        for tag, lines in case.parts.items():
            summary = {} if tag == _OUTPUT else {"message": _text(lines[0].split("\n")[0])}
            ElementTree.SubElement(element, tag, summary).text = _text("\n".join(lines))
    for element in (root, suite):
        element.attrib |= {
            "tests": str(len(cases)),
            "failures": str(len(suite.findall("*/failure"))),
            "errors": str(len(suite.findall("*/error"))),
            "time": f"{sum(case.seconds for case in cases):.3f}",
        }
    # Jenkins' schema does not allow this one on the root.
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _text(text: str) -> str:
    """XML cannot hold controls, nor the two non-characters."""
    return printable(text, keep="\n\t").translate(dict.fromkeys((0xFFFE, 0xFFFF), "?"))
