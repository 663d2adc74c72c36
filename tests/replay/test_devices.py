"""Choosing a device, and replaying on one that is not the recorded one."""

import json
import shutil
from pathlib import Path

import pytest

from offtrace.replay import replay
from support import openmp
from support.commands import offtrace, offtrace_json, record
from support.opencl import OCLGRIND

ON_OCLGRIND = {"OCL_ICD_VENDORS": OCLGRIND}


@pytest.fixture
def two_drivers(tmp_path):
    vendors = tmp_path / "vendors"
    vendors.mkdir()
    shutil.copy(next(Path("/etc/OpenCL/vendors").glob("pocl*")), vendors)
    (vendors / "oclgrind.icd").write_text(OCLGRIND)
    return {"OCL_ICD_VENDORS": str(vendors)}


def test_a_device_is_chosen_by_index_or_by_part_of_its_name(opencl_trace, two_drivers):
    devices = offtrace_json("devices", env=two_drivers)["devices"]
    [index] = [device["index"] for device in devices if "Oclgrind" in device["name"]]
    assert f"opencl {index}  Oclgrind" in offtrace("devices", env=two_drivers).stdout
    trace = opencl_trace("fill_buffer")
    assert "Portable" in offtrace_json("replay", trace, env=two_drivers)["device"]
    for wanted in (index, "GRIND"):
        report = offtrace_json("replay", trace, "--device", wanted, env=two_drivers)
        assert "Oclgrind" in report["device"]


@pytest.mark.parametrize("wanted", ["7", "no such card"])
def test_an_unknown_device_lists_the_known_ones(opencl_trace, wanted):
    done = offtrace("replay", opencl_trace("fill_buffer"), "--device", wanted, expect=2)
    [line] = done.stderr.splitlines()
    assert f"there is no device '{wanted}'; choose one of 0: " in line


def test_a_machine_without_a_device_gets_the_remedy(opencl_trace, tmp_path):
    bare = {"OCL_ICD_VENDORS": str(tmp_path)}
    done = offtrace("replay", opencl_trace("fill_buffer"), env=bare, expect=2)
    [line] = done.stderr.splitlines()
    assert "no OpenCL device" in line
    assert "pocl-opencl-icd" in line


@pytest.mark.parametrize(
    ("name", "env", "lack"),
    [
        ("extended/pipe", {}, "lacks pipes"),
        ("extended/intermediate_language", {}, "lacks SPIR-V"),
        ("svm_fine", ON_OCLGRIND, "lacks shared virtual memory"),
        ("program_binary", ON_OCLGRIND, "the trace lacks their source"),
    ],
)
def test_what_a_device_lacks_is_said_first(opencl_trace, name, env, lack):
    done = offtrace("replay", opencl_trace(name), env=env, expect=3)
    assert lack in done.stderr
    assert done.stdout.startswith("incomplete")


def test_newer_constructors_replay_on_an_older_driver(opencl_trace):
    # Oclgrind ignores the pitch of a new image's pixels, so its results may rightly differ.
    report = offtrace_json("replay", opencl_trace("with_properties"), env=ON_OCLGRIND, expect=None)
    assert (report["skipped"], report["checks"]) == ([], 6)


def test_a_cached_binary_replays_elsewhere_if_the_trace_holds_its_source(opencl_program, tmp_path):
    program = opencl_program("cached_binary")
    both, warm = tmp_path / "both.offtrace", tmp_path / "warm.offtrace"
    record(both, "sh", "-c", '"$0" kernel.bin && "$0" kernel.bin', program, cwd=tmp_path)
    assert offtrace_json("info", both)["warnings"] == []
    assert offtrace_json("replay", both, env=ON_OCLGRIND)["launches"] == 2

    done = offtrace("record", "-o", warm, "--", program, "kernel.bin", cwd=tmp_path)
    assert "kernel cache off" in done.stderr
    assert "kernel cache off" in offtrace("info", warm).stdout
    offtrace("replay", warm)
    offtrace("replay", warm, env=ON_OCLGRIND, expect=3)


def test_the_list_says_why_it_has_only_openmp_devices(tmp_path):
    done = offtrace("devices", "--json", env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert {device["api"] for device in json.loads(done.stdout)["devices"]} == {"omp"}
    assert "no OpenCL device was found; install" in done.stderr
    assert "no OpenCL device" not in offtrace("devices").stderr


def test_under_oclgrind_the_replay_runs_on_oclgrind(opencl_trace):
    report = offtrace_json("replay", opencl_trace("saxpy"), "--under", "oclgrind")
    assert "Oclgrind" in report["device"]
    assert report["checks"]


def test_an_api_that_was_only_queried_needs_no_driver(tmp_path_factory, tmp_path):
    trace = openmp.shared_trace(tmp_path_factory, "verdicts/lists_and_prints")
    bare = {"OCL_ICD_VENDORS": str(tmp_path)}
    assert offtrace_json("replay", trace, "--device", 0, env=bare)["checks"]
    offtrace("repro", trace, "-o", tmp_path / "repro", env=bare)
    assert "OpenCL" not in (tmp_path / "repro" / "Makefile").read_text()


def test_changes_rescue_a_source_that_no_longer_builds(opencl_program, tmp_path):
    prelude = "#ifdef LEGACY\n#define V LEGACY\n#endif"
    old_driver = {"POCL_EXTRA_BUILD_FLAGS": "-DLEGACY=42"}
    program = opencl_program("verdicts/includes")
    trace = record(tmp_path / "t", program, prelude, "", env=old_driver)
    assert "undeclared identifier 'V'" in replay(trace).mismatches[0].message
    assert replay(trace, build_options="-DLEGACY=42").status == "match"
    assert replay(trace, build_options="-DLEGACY=41").status == "mismatch"
    (tmp_path / "put.cl").write_text("kernel void put(global int *out) { *out = 42; }")
    assert replay(trace, source=tmp_path / "put.cl").status == "match"
