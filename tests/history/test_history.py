"""The history of an element, memory at any launch, and what feeds a launch."""

import numpy as np
import pytest

from offtrace.replay import Debugger, history, replay
from offtrace.replay.engine.pixels import Grid
from offtrace.replay.tools.history import checkpoints
from offtrace.tracer import OfftraceError
from support import opencl, openmp
from support.commands import offtrace, offtrace_json, record
from support.editing import edited
from support.once import made_once


@pytest.fixture(scope="module")
def journey(tmp_path_factory):
    def make(home):
        source = opencl.PROGRAMS.with_name("history") / "journey.c"
        return record(home / "t", opencl.compile_c(home / "journey", source, "-lOpenCL"))

    return made_once(tmp_path_factory, "journey", make)


def told(found):
    return [(c.kind, c.launch, c.object, c.pixel or c.element, c.value) for c in found.changes]


def test_a_value_is_followed_through_views_copies_the_host_and_a_user_event(journey):
    found = history(journey, "buffer#3", 20)
    assert (found.status, found.dtype, found.notes) == ("complete", "int32", [])
    assert told(found) == [
        ("upload", None, "buffer#1", 42, 4200),
        ("launch", 0, "buffer#1", 42, 4201),
        ("fill", None, "buffer#2", 19, 7),
        ("copy", None, "buffer#2", 19, 4201),
        ("copy", None, "image#1", (3, 2), 4201),
        ("upload", None, "buffer#3", 20, 4201),
        ("host", None, "buffer#3", 20, 8402),
        ("fill", None, "buffer#3", 20, 7),
        ("launch", 3, "buffer#3", 20, 8),
    ]
    assert [change.before for change in found.changes[:4]] == [None, 4200, None, 7]
    assert found.changes[-2].function == "clEnqueueFillBuffer"


def test_the_command_sees_a_write_of_the_poisons_own_value(journey):
    found = offtrace_json("history", journey, "buffer#5", "--element", "3")
    (change,) = found["changes"]
    assert {"launch": 4, "kernel": "mark", "value": 203}.items() <= change.items()


def test_a_replay_that_cannot_go_on_gives_no_complete_history(journey, tmp_path):
    broken = edited(journey, tmp_path / "t", lambda call: call.function != "clCreateSubBuffer")
    said = offtrace("history", broken, "image#1", "--element", "3,2", expect=3)
    assert "incomplete: values from call" in said.stderr
    assert "launch 0" not in said.stdout


def test_any_buffer_at_any_launch_in_any_order(journey, monkeypatch):
    monkeypatch.setattr(checkpoints, "_MOST_CALLS", 40)  # so that going back takes a new replay
    with Debugger(journey) as debugger:
        for launch in (6, 7, 64, 63, 5):
            (data,) = debugger.buffers(launch)
            assert (data.object, data.argument) == ("buffer#4", "data")
            assert (data.before[1], data.after[1]) == (95 + launch, 96 + launch)
        assert [debugger.buffer("buffer#1", n).after[42] for n in (1, 2, 50)] == [4201, 4202, 4202]
        assert debugger.buffer("buffer#2", 1).after[19] != 7  # it is filled just after
        assert debugger.buffer("image#1", 9).after[2, 3].tolist() == [4201]
        assert debugger.buffers(3)[0].after[20] == 8  # a user event held it back

        flow = debugger.dataflow(2)  # launch 1 is given buffer#1 too, and only reads it
        assert [(e.launch, e.kind, e.certain) for e in flow.fed_by] == [(0, "launch", True)]
        assert [(e.launch, e.kind) for e in debugger.dataflow(0).feeds] == [
            (1, "launch"), (None, "copy"), (2, "launch"),
        ]  # fmt: skip
        for ask, remedy in [
            (lambda: debugger.history("buffer#9", 0), "it has buffer#1, buffer#2"),
            (lambda: debugger.history("buffer#1", 64), "has 64 elements of int32"),
            (lambda: debugger.history("image#1", (8, 0)), "has 8.8 pixels"),
            (lambda: debugger.history("buffer#1", "x"), "write its index"),
            (lambda: debugger.buffers(66), "it has 66"),
        ]:
            with pytest.raises(OfftraceError, match=remedy):
                ask()


def test_an_openmp_variable(tmp_path_factory):
    with Debugger(openmp.shared_trace(tmp_path_factory, "data_region")) as debugger:
        found = debugger.history("b", 5)
        assert (found.dtype, found.notes) == ("int32", [])
        assert told(found) == [("launch", 0, "b", 5, 15), ("launch", 1, "b", 5, 22)]
        assert np.array_equal(debugger.buffer("a", 2).after, np.full(1024, 7))
        fed_by = {(edge.object, edge.launch) for edge in debugger.dataflow(1).fed_by}
        assert fed_by == {("a", None), ("b", 0)}


def test_a_place_in_an_image_is_named_by_its_x_and_y(journey):
    assert "put nan in pixel (5, 3) of image#2" in replay(journey, find_nan=True).first_nan.message
    assert Grid.of([2, 4, 8, 4]).place(4 * 61 + 1, "uint8") == "channel 1 of pixel (5, 3, 1)"
