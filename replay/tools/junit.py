"""Reports replays as JUnit XML: a test case for each trace."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from offtrace.replay.engine.report import Report
from offtrace.tracer.analysis.text import printable
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import check_output, other_kind, written_whole

_TAGS = {"mismatch": "failure", "incomplete": "skipped"}


class Case(NamedTuple):
    file: Path
    seconds: float
    outcome: Report | OfftraceError


@contextlib.contextmanager
def junit_report(path: Path, others: Sequence[Path], *, force: bool) -> Iterator[list[Case]]:
    """Writes the cases that are added to the list. `others` are the files that it must not be."""
    if path.suffix == ".offtrace" and not force:
        raise OfftraceError(f"--junit would overwrite the trace {path}; name an XML file")
    check_output(path, other_kind("a JUnit report", b"<testsuite"), others, force=force)
    cases: list[Case] = []
    with written_whole(path) as file:
        yield cases
        file.write(_xml(cases))


def _xml(cases: Sequence[Case]) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="offtrace replay")
    for case in cases:
        _add(suite, case)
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


def _add(suite: ElementTree.Element, case: Case) -> None:
    about = {"name": _text(str(case.file)), "time": f"{case.seconds:.3f}"}
    element = ElementTree.SubElement(suite, "testcase", about, classname="offtrace.replay")

    def child(tag: str, lines: list[str]) -> None:
        summary = {} if tag == "system-out" else {"message": _text(lines[0].split("\n")[0])}
        ElementTree.SubElement(element, tag, summary).text = _text("\n".join(lines))

    if isinstance(report := case.outcome, OfftraceError):
        child("error", [str(report)])
        return
    if report.status in _TAGS:
        findings = [f"call {each.call}: {each.message}" for each in report.mismatches]
        findings += [f"call {each.call}, skipped: {each.reason}" for each in report.skipped]
        child(_TAGS[report.status], findings)
    work = f"launches: {report.launches}, read-backs checked: {report.checks}"
    child("system-out", [f"{report.status} on {report.device}; {work}", *report.notes])


def _text(text: str) -> str:
    """XML cannot hold controls, nor the two non-characters."""
    return printable(text, keep="\n\t").translate(dict.fromkeys((0xFFFE, 0xFFFF), "?"))
