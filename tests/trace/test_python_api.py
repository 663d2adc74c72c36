import inspect
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import offtrace.replay
import offtrace.tracer
from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.recorder.options import Options
from offtrace.tracer.trace.call import BESIDE, Annotation
from offtrace.tracer.trace.composer import composing
from support.commands import run
from support.opencl import compile_c
from support.traces import TABLE, finish, launch_loop

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "python.md").read_text()


def test_the_examples_run(tmp_path):
    compile_c(tmp_path / "matmul", ROOT / "samples" / "matmul.c", "-lOpenCL")
    examples = re.findall("```python\n(.*?)```", PAGE, re.DOTALL)
    (tmp_path / "test_page.py").write_text("\n".join(examples))
    plain = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = run(sys.executable, "-m", "pytest", "test_page.py", cwd=tmp_path, env=plain)
    assert "1 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("package", [offtrace.tracer, offtrace.replay])
def test_every_exported_name_is_there_and_documented(package):
    for name in package.__all__:
        assert callable(getattr(package, name))
        assert re.search(rf"[`.]{name}[`(]", PAGE), name


def test_every_field_and_keyword_is_documented_or_known_to_be_private():
    own = {"process", "inner", "entry_notes", "return_notes", "stack_number"}  # of a Call
    own |= {
        "idle",
        "started",
        "forward_signals",
        "progress",
        "end_on_signals",
        "on_gap",
        "finished",
    }
    own |= {"baseline", "best", "fastest", "rejections"}  # of a Tuning
    names = {
        name
        for package in (offtrace.tracer, offtrace.replay)
        for export in set(package.__all__) - {"OfftraceError"}
        for name in inspect.signature(getattr(package, export)).parameters
        if not name.startswith("_")
    }
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"(?<!`)`([^`\n]+)`", PAGE))))
    assert {*names, *Options.__annotations__} - documented == own


def test_transfers_have_their_shape_and_the_call_that_enqueued_them(tmp_path):
    pixels = np.arange(2 * 3 * 400, dtype=np.float32).reshape(2, 3, 400)
    region = {"address": 4096, "shape": [1600, 3, 2048, 2, 8192], "command": 7}
    with composing(tmp_path / "new", TABLE) as new:
        new.add_call(finish(return_notes=[{"note": "pending", **region}]))
        new.add_call(finish())
        new.add(
            BESIDE, Annotation(1, 0, 0, [{"note": "output", **region, "data": pixels.tobytes()}])
        )
    with Trace(tmp_path / "new") as trace:
        (transfer,) = trace.transfers()
        assert (transfer.call, transfer.direction, transfer.size) == (0, "output", pixels.nbytes)
        assert np.array_equal(transfer.array("float32"), pixels)
        assert transfer.array("4f4").shape == (2, 3, 100, 4)
        with pytest.raises(OfftraceError, match="choose another dtype"):
            transfer.array("3f4")
        assert trace.object_name(trace.call(0).args["command_queue"]) == "queue#1"
        assert not trace.truncated
    with pytest.raises(OfftraceError, match="closed"):
        transfer.array()


def test_equal_calls_share_no_list(tmp_path):
    with composing(tmp_path / "new", TABLE) as new:
        for call in launch_loop(100):
            new.add_call(call)
    with Trace(tmp_path / "new") as trace:
        launches = list(trace.calls(functions=["clEnqueueNDRangeKernel"]))
    launches[0].args["global_work_size"][0] = 1
    assert [call.args["global_work_size"] for call in launches[:3]] == [[1], [128], [64]]
