"""Reports `sanitize` as JUnit XML: a test case for each finding, and for each unchecked part."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from xml.etree import ElementTree

from offtrace.replay.tools.junit import _text
from offtrace.replay.tools.sanitize.report import SanitizeReport
from offtrace.tracer.files import AnyPath, check_output, other_kind, written_whole


@contextlib.contextmanager
def junit_output(
    path: Path, inputs: Sequence[AnyPath], force: bool
) -> Iterator[Callable[[SanitizeReport, float], object]]:
    """Gives a function that takes the report and its seconds. A bad path is refused at once."""
    check_output(path, other_kind("a JUnit report", b"<testsuite"), inputs, force=force)
    with written_whole(path) as file:
        yield lambda report, seconds: file.write(_xml(report, seconds))


def _xml(report: SanitizeReport, seconds: float) -> bytes:
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="offtrace sanitize")

    def case(name: str, tag: str, lines: Sequence[str]) -> None:
        about = {"name": _text(f"{report.file}: {name}"), "classname": "offtrace.sanitize"}
        summary = {} if tag == "system-out" else {"message": _text(lines[0])}
        child = ElementTree.SubElement(
            ElementTree.SubElement(suite, "testcase", about), tag, summary
        )
        child.text = _text("\n".join(lines))

    for each in report.findings:
        tag = "failure" if each.severity == "error" else "system-out"
        case(f"{each.rule} at call {each.call}", tag, [each.headline, *each.details(), each.advice])
    for part in report.unchecked:
        case(part.what, "skipped", [str(part)])
    if not len(suite):
        case("clean", "system-out", [f"launches: {report.launches}"])
    failures = len(suite.findall("*/failure"))
    for element in (root, suite):
        element.attrib |= {"tests": str(len(suite)), "failures": str(failures), "errors": "0"}
        element.set("time", f"{seconds:.3f}")
    suite.set("skipped", str(len(report.unchecked)))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"
