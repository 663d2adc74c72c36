import random
import tracemalloc

import pytest

from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.trace.call import BESIDE, ENTERS, RETURNS, WHOLE, Annotation
from offtrace.tracer.trace.composer import composing, made_up
from offtrace.tracer.trace.data import CHUNK_BYTES, Omitted
from support.commands import dump, offtrace_json
from support.traces import TABLE, contents, finish


def with_data(data):
    return finish(return_notes=[{"note": "any", "data": data}])


def points(trace):
    """Whether two points make one step depends on where a block ends."""
    return [
        (point, contents(item))
        for step, item in trace.steps()
        for point in ((ENTERS, RETURNS) if step == WHOLE else (step,))
    ]


@pytest.mark.parametrize("name", ["saxpy", "threads", "completion_by_callback", "failing_calls"])
def test_a_copy_equals_its_source(opencl_trace, tmp_path, name):
    source, copy = opencl_trace(name), tmp_path / "copy.offtrace"
    with Trace(source) as trace, composing(copy, trace) as new:
        new.extend(trace.steps())
    with Trace(source) as old, Trace(copy) as trace:
        assert points(trace) == points(old)
    assert dump(copy) == dump(source)
    size = {"file_bytes": 0}
    assert offtrace_json("info", copy) | size == offtrace_json("info", source) | size
    assert copy.stat().st_mode & 0o777 == 0o600


def test_calls_may_overlap_outlast_their_block_and_never_return(tmp_path):
    long, hung = finish(start_ns=10, duration_ns=7), finish(tid=2, duration_ns=None)
    with composing(tmp_path / "new", TABLE) as new:
        new.extend([(ENTERS, long), (WHOLE, hung)])
        for count in range(17_000):  # on the same thread and depth, as from a callback
            new.add_call(finish(start_ns=100 + count, kernel="late"))
        new.extend(
            [(BESIDE, Annotation(1, 0, 0, [{"note": "done", "command": 1}])), (RETURNS, long)]
        )
    with Trace(tmp_path / "new") as trace:
        assert len(trace.index.blocks) == 2
        assert [call.duration_ns for call in trace.calls(0, 3)] == [7, None, 0]
        assert trace.index.unfinished == [1]
        assert trace.call(17_001).kernel == "late"
        assert trace.call(17_001).synthetic
        assert [point for point, _ in trace.steps()][-3:] == [WHOLE, BESIDE, RETURNS]


def test_bytes_come_back_however_they_were_given(tmp_path):
    data = random.Random(1).randbytes(2 * CHUNK_BYTES + 5)
    with composing(tmp_path / "new", TABLE) as new:
        pieces = new.store([data[:3], b"", data[3 : CHUNK_BYTES + 9], data[CHUNK_BYTES + 9 :]])
        for given in (data, memoryview(data), pieces, pieces, data[:9], Omitted(9000)):
            new.add_call(with_data(given))
    with Trace(tmp_path / "new") as trace:
        found = [contents(note["data"]) for note in trace.notes("any")]
    assert found == [data, data, data, data, data[:9], Omitted(9000)]
    assert (tmp_path / "new").stat().st_size < 1.1 * len(data)


def test_a_large_buffer_is_streamed(tmp_path):
    pieces = (number.to_bytes(4) * (CHUNK_BYTES // 4) for number in range(200))
    tracemalloc.start()
    with composing(tmp_path / "first", TABLE) as new:
        new.add_call(with_data(new.store(pieces)))
    with Trace(tmp_path / "first") as trace, composing(tmp_path / "second", trace) as new:
        new.extend(trace.steps())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50 * CHUNK_BYTES
    with Trace(tmp_path / "second") as trace:
        assert trace.index.data_bytes == 200 * CHUNK_BYTES


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept"
    path.write_text("old")
    with pytest.raises(ValueError, match="takes command_queue"), composing(path, TABLE) as new:
        new.add_call(made_up("clFinish", {"queue": 1}))
    assert [(file, file.read_text()) for file in tmp_path.iterdir()] == [(path, "old")]


@pytest.mark.parametrize("path", ["/dev/full", "missing/new", "."])
def test_an_unwritable_place_gets_one_message(tmp_path, path):
    with pytest.raises(OfftraceError, match="cannot write"), composing(tmp_path / path, TABLE):
        pass
