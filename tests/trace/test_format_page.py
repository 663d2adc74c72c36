"""docs/format.md is true and complete."""

import re
import typing
from pathlib import Path

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.api.vocabulary import Kind
from support import plain_reader
from support.traces import contents

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "format.md").read_text()
FIRST_CELLS = re.findall(r"^\| (.*?) \|", PAGE, re.MULTILINE)
DESCRIBED = {name for cell in FIRST_CELLS for name in re.findall("`(.*?)`", cell)}
NAMING = {
    "*.[ch]": r"(?:begin_note|begin_fact|put_memory|put_device)\(t, ([^,]*),",
    "*.py": r'\{"(?:note|fact)": ("[^"]*")',
}


@pytest.mark.parametrize("name", ["saxpy", "threads", "failing_calls", "event_callbacks"])
def test_a_reader_written_from_the_page_agrees_with_ours(opencl_trace, name):
    calls, index = plain_reader.read(opencl_trace(name))
    with Trace(opencl_trace(name)) as trace:
        assert calls == contents(list(trace.calls()))
        assert index["calls"] == len(calls) > 0
        assert {*index, *trace.meta} - DESCRIBED == set()


def test_every_note_fact_and_type_is_described():
    made = {
        name
        for files, pattern in NAMING.items()
        for source in (*ROOT.glob(f"tracer/**/{files}"), *ROOT.glob(f"replay/**/{files}"))
        for expression in re.findall(pattern, source.read_text())
        for name in re.findall('"(.*?)"', expression)
    }
    assert made > {"held", "device seen", "includes", "gap"}
    assert {*made, *typing.get_args(Kind)} - DESCRIBED == set()
