"""No advice that would break the program, no pass for missing calls, and no guess in a listing."""

import json
import re
from pathlib import Path

import pytest

from offtrace.tracer import Trace, stats_of
from offtrace.tracer.analysis.check import check
from offtrace.tracer.analysis.export import json_pieces
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.omp.constructs import construct_of
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.omp.items import items_of
from offtrace.tracer.model.omp.names import variable_names
from offtrace.tracer.model.pausing import finished
from offtrace.ui.tables import figures_of
from support import openmp
from support.commands import offtrace
from support.once import made_once
from support.scenes import CONTEXT, QUEUE, scene

PROGRAMS = Path(__file__).parents[1] / "programs" / "analysis"
START, OTHER = bytes(range(128)), bytes(range(1, 129))
GAP = notes.GAP.new({"text": "the program called clEnqueueNewThingEXT"})


@pytest.fixture
def recorded(tmp_path_factory):
    def trace_of(name):
        def make(folder):
            return openmp.record_program(PROGRAMS / name, folder, flags=["--timing"])

        return Trace(made_once(tmp_path_factory, name, make))

    return trace_of


def checked(path):
    with Trace(path) as trace:
        return check(trace)


def listing(trace):
    return "\n".join(each.text for each in map(construct_of, trace.calls()) if each)


@pytest.mark.parametrize(
    ("source", "kinds", "in_doubt"),
    [
        ("kernel void k(global int *p) { p[0] = 1; }", [], False),
        ("kernel void k(global const int *p) { ((global int *)p)[0] = 1; }", [], True),
        ('#include "k.h"\nkernel void k(global const int *p) { STEP(); }', [], True),
        ("", [], True),
        ("kernel void k(global int *p) { use(p[0]); }", ["sent-again"], False),
    ],
)
def test_an_upload_is_a_duplicate_only_if_the_source_shows_no_write(
    tmp_path, source, kinds, in_doubt
):
    with scene(tmp_path / "t") as s:
        kernel = s.kernel(program := s.program(source), "k")
        buffer = s.make("clCreateBuffer", context=CONTEXT, size=128, flags=CL["CL_MEM_READ_ONLY"])
        s.set(kernel, 0, buffer)
        for _ in range(2):
            s.write(buffer, START)
            s.launch(kernel)
        s.release(buffer, kernel, program)
    report = checked(tmp_path / "t")
    assert ([f.kind for f in report.findings], bool(report.unchecked)) == (kinds, in_doubt)


@pytest.mark.parametrize("kind", ["nothing", "failed launch", "user event", "gap"])
def test_an_upload_is_unused_only_if_nothing_could_have_used_it(tmp_path, kind):
    with scene(tmp_path / "t") as s:
        s.write(buffer := s.buffer(128), START)
        if kind == "failed launch":
            s.launch(0, result=CL["CL_INVALID_KERNEL_ARGS"])
        elif kind == "user event":
            s.release(s.make("clCreateUserEvent", context=CONTEXT))
        elif kind == "gap":
            s.call("clFlush", command_queue=QUEUE, notes=[GAP])
        s.write(buffer, OTHER)
        s.read(buffer, bytes(128))
        s.release(buffer)
    kinds = [finding.kind for finding in checked(tmp_path / "t").findings]
    assert ("overwritten" in kinds) == (kind == "nothing")


def test_openmp_transfers_that_are_needed(recorded):
    with recorded("omp_needed.c") as trace:
        report = check(trace)
    assert report.findings == []
    assert report.unchecked == [
        "2 transfers sent the same bytes again, but the trace does not show whether a kernel "
        "had changed them"
    ]


@pytest.mark.parametrize(
    ("gap", "status", "found"), [(False, 0, True), (True, 0, False), (True, -58, True)]
)
def test_an_unknown_function_may_make_an_event_at_a_released_address(tmp_path, gap, status, found):
    with scene(tmp_path / "t") as s:
        event = s.new_id("event")
        s.call("clEnqueueMarker", command_queue=QUEUE, event=event)
        s.release(event)
        s.call("clFlush", command_queue=QUEUE, notes=[GAP] * gap)
        s.call("clWaitForEvents", status, num_events=1, event_list=[event])
    rules = [finding.rule for finding in checked(tmp_path / "t").findings]
    assert ("use-after-release" in rules) == found


@pytest.mark.parametrize(
    ("lack", "status", "said"),
    [
        ("nothing", "clean", None),
        ("gap", "incomplete", "gap: the program called clEnqueueNewThingEXT"),
        ("unplaced gap", "incomplete", "missing from call 0 on"),
        ("missing state", "incomplete", "missing from call 4 on"),
        ("truncated", "clean", "is truncated"),
        ("detach", "clean", "only a part of the run"),
        ("window", "clean", "only a part of the run"),
        ("data", "clean", "without data"),
    ],
)
def test_check_says_what_the_trace_lacks(tmp_path, lack, status, said):
    with scene(tmp_path / "t", calls_only=lack == "data") as s:
        synthetic = lack in ("window", "missing state")
        s.call("clFlush", command_queue=QUEUE, fields={"synthetic": synthetic})
        extra = {"gap": [GAP], "missing state": [notes.MISSING.new({"text": "an argument"})]}
        s.call("clFlush", command_queue=QUEUE, notes=extra.get(lack, []))
        if lack == "unplaced gap":
            s.composer.add_fact(GAP)
        if lack in ("truncated", "detach"):
            s.composer.end_as(lack, None, None)
    report = checked(tmp_path / "t")
    assert report.status == status
    assert said in "\n".join(report.unchecked) if said else report.unchecked == []


def test_an_unknown_layout_is_unknown_in_every_command(recorded):
    with recorded("omp_newer.c") as trace:
        launch = next(call for call in trace.calls() if call.launch == 0)
        construct, stats = construct_of(launch), stats_of([trace])
        events = json.loads("".join(json_pieces([trace])))["traceEvents"]
        finished((index := BrowserIndex(trace)).run())
        arguments = finished(index.details(launch).launch(launch)).arguments
    assert "target teams device(unknown)" in construct.text
    assert not re.search("on the host|not moved", construct.text)
    assert (construct.unknown, construct.maps[0].sent) == (True, None)
    assert [each.remark for each in arguments] == ["1.0 kB, transfers unknown"] * 2
    assert stats.unknown_calls == 1
    [lines] = [table for table in figures_of(stats) if table.title == "Source line"]
    assert ("unknown", "unknown") in [row[-2:] for row in lines.rows]
    assert [e["args"]["call"] for e in events if "transfers" in e.get("args", {})] == [launch.id]
    assert "unknown device" in [e["args"]["name"] for e in events if e["ph"] == "M"]
    done = offtrace("check", trace.path, expect=3)
    assert f"the device and the transfers of call {launch.id} are unknown" in done.stderr
    assert done.stdout.endswith("but not everything could be checked.\n")


def test_dump_shows_the_values_of_scalars(recorded):
    with recorded("omp_needed.c") as trace:
        last = listing(trace).splitlines()[-1]
    assert "firstprivate(alpha) = nan or " in last
    assert "firstprivate(count) = 42" in last


def test_each_component_of_a_derived_type_has_its_own_name(recorded):
    with recorded("components.f90") as trace:
        enter = next(call for call in trace.calls() if construct_of(call))
    sizes = {each.variable: each.size for each in construct_of(enter).maps}
    assert (sizes["g%u"], sizes["g%v"]) == (128, 256)
    items = items_of(enter)
    names = {item.size: name for item, name in zip(items, variable_names(items), strict=True)}
    assert (names[128], names[256], variable_names(items)[0]) == ("g%u", "g%v", "g")


def test_zero_copy_maps_move_nothing(recorded):
    with recorded("omp_zero_copy.c") as trace:
        text, stats = listing(trace), stats_of([trace])
    assert "map(tofrom: values[0:N]) 1.0 kB, not moved" in text
    assert not re.search("sent|received", text)
    assert stats.transfers == []
