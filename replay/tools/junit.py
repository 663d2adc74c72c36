"""Reports replays as JUnit XML: a test case for each trace."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from offtrace.replay.engine.report import Report
from offtrace.tracer.analysis.text import printable

_TAGS = {"mismatch": "failure", "incomplete": "skipped"}


class Case(NamedTuple):
    file: Path
    seconds: float
    outcome: Report | str  # or why the trace could not be replayed


def junit_xml(cases: Sequence[Case]) -> bytes:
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

    if isinstance(report := case.outcome, str):
        child("error", [report])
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
