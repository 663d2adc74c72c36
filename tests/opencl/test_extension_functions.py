"""Functions that have a table row and no other code."""

from offtrace.replay import replay, repro
from support.commands import dump, offtrace_json, record
from support.opencl import assert_match, run_reproducer


def test_one_row_serves_every_command(recorded, on_pocl_7, mock_driver, monkeypatch, tmp_path):
    trace, name = recorded("buffers"), "clSetContentSizeBufferPoCL"
    (call,) = (each for each in dump(trace) if each["function"] == name)
    assert call["args"] == {"buffer": "buffer#1", "content_size_buffer": "buffer#3"}
    assert_match(trace)
    assert run_reproducer(repro(trace, tmp_path / "repro").path) == "PASS"
    monkeypatch.setenv("OCL_ICD_VENDORS", mock_driver["OCL_ICD_VENDORS"])
    report = replay(trace)
    assert report.status == "incomplete"
    assert "lacks cl_pocl_content_size" in report.skipped[0].reason


def test_an_unknown_query_is_named_and_changes_no_verdict(opencl_trace):
    info = offtrace_json("info", opencl_trace("extended/extension_functions"))
    assert (info["unknown_functions"], info["warnings"]) == (["clGetAnswerMOCK"], [])


def test_memory_from_another_api_is_named_and_not_read(opencl_program, mock_driver, tmp_path):
    program = opencl_program("extended/extension_functions")
    trace = record(tmp_path / "run.offtrace", program, "foreign", env=mock_driver)
    (warning,) = offtrace_json("info", trace)["warnings"]
    assert "no recorded call allocated" in warning
    assert replay(trace).status == "incomplete"
