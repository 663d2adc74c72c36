"""Fortran's arrays have their names, types, shapes and subscripts."""

import numpy as np
import pytest

from offtrace.replay import extract, replay, unpack
from offtrace.tracer import Trace
from offtrace.tracer.model.omp.items import items_of
from offtrace.tracer.recorder.omp_variables import describe_variables
from offtrace.tracer.trace import packing
from support import openmp
from support.commands import dump, offtrace_json
from support.once import made_once

SOURCE = openmp.PROGRAMS.with_name("analysis") / "shapes.f90"


@pytest.fixture
def trace(tmp_path_factory):
    return made_once(tmp_path_factory, "shapes", lambda home: openmp.record_program(SOURCE, home))


def test_dump_declares_what_flang_does_not_name(trace):
    (launch,) = dump(trace, "--launch=1")
    maps = {each["variable"]: each for each in launch["construct"]["maps"]}
    assert launch["stack"][0]["function"] == "main"
    assert maps["w"]["declaration"] == "real(8) (16,2:9)"
    assert maps["fixed"]["declaration"] == "real(4) (0:3,-1:1)"
    assert maps["factor"]["value"] == "-2.0"
    variables = offtrace_json("stats", trace)["variables"]
    assert {each["name"]: each["declaration"] for each in variables}["w"] == "real(8) (16,2:9)"


def test_a_nan_has_its_subscripts_in_a_capsule_too(trace, tmp_path):
    for path in (trace, extract(trace, tmp_path / "c", launch=1).path):
        assert "nan in w(3,5), element 50 of w" in replay(path, find_nan=True).first_nan.message


def test_a_mismatch_has_them_too(trace, tmp_path):
    capsule = extract(trace, tmp_path / "c", launch=0)
    assert "w(3,5)" in replay(capsule.path, args={"factor": 4}).mismatches[0].message


def test_files_have_the_shape(trace, tmp_path):
    unpack(trace, tmp_path, launch=0)
    w, fixed = (np.load(tmp_path / f"{name}.after.npy") for name in ("w", "fixed"))
    assert (w.shape, w.dtype, w[2, 3]) == ((16, 8), "float64", 503)
    assert (fixed.shape, fixed[2, 1], fixed.sum()) == ((4, 3), 2, 13)


def test_c_types_come_from_the_hosts_debug_information(omp_trace, tmp_path):
    """The agent asks this only for a GPU's image."""
    with Trace(omp_trace("saxpy", openmp.NEWEST)) as trace:
        items = items_of(next(call for call in trace.calls() if call.launch == 0))
        (symbol,) = (entry[1] for entry in next(trace.notes("images"))["entries"])
    question = {"path": openmp.build("saxpy", tmp_path), "symbol": symbol, "language": "c"}
    question["items"] = "".join(f"{i.base} {i.size} {i.type} {i.name}\n" for i in items)
    rows = packing.unpack(describe_variables(question))["variables"]
    types = {items[at].name.split(";")[1]: dtype for at, _, _, dtype, *_ in rows if dtype}
    assert types.items() >= {"n": "int32", "a": "float32", "x[0:n]": "float32"}.items()
