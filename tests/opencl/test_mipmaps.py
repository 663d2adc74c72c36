"""Windows, kept outputs and capsules hold every level of an image."""

from offtrace.replay import extract, replay
from offtrace.tracer import Trace, record
from support.opencl import assert_match

LEVEL_BYTES = [4 * (64 + 16 + 4), 4 * (512 + 64 + 8)]  # of the flat image, and of the deep one


def test_every_level_is_saved(opencl_program, mock_driver, monkeypatch, tmp_path):
    window, capsule = tmp_path / "window.offtrace", tmp_path / "capsule.offtrace"
    monkeypatch.setenv("OCL_ICD_VENDORS", mock_driver["OCL_ICD_VENDORS"])
    record([opencl_program("extended/mipmaps")], window, launches=(1, None), keep_outputs=True)
    assert assert_match(window).bytes_not_compared == 0
    assert extract(window, capsule, launch=0).check.status == "match"
    with Trace(capsule) as trace:
        assert set(LEVEL_BYTES) <= {transfer.size for transfer in trace.transfers()}

    monkeypatch.delenv("OCL_ICD_VENDORS")
    report = replay(window)
    assert report.status == "incomplete"
    assert any("lacks mipmapped images" in note for note in report.notes)
