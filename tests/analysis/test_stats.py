import statistics

import numpy as np
import pytest

from offtrace.tracer import Trace, stats_of
from offtrace.tracer.analysis.tally import Coverage
from support.commands import offtrace, offtrace_json
from support.scenes import scene, small_filter


def stats_in(path):
    with Trace(path) as trace:
        return stats_of([trace])


def by_name(rows):
    return {row.name: row for row in rows}


def test_adds_up_kernels_transfers_and_the_device(tmp_path):
    stats = offtrace_json("stats", small_filter(tmp_path / "t"))
    blur, scale = stats["kernels"]
    assert blur == {
        "name": "blur", "launches": 3, "host_ns": 3000, "timed_launches": 3, "clock": "device",
        "device_ns": 360_000, "mean_ns": 120_000, "deviation_ns": 16_330, "min_ns": 100_000,
        "max_ns": 140_000, "imbalance": None,
    }  # fmt: skip
    assert scale["device_ns"] == 120_000
    assert [
        (t["direction"], t["count"], t["bytes"], t["bytes_per_second"]) for t in stats["transfers"]
    ] == [
        ("to device", 3, 12_288, 512_000_000),
        ("from device", 3, 12_288, 512_000_000),
    ]
    (device,) = stats["devices"]
    assert (device["name"], device["busy_ns"], device["peak_bytes"]) == ("Test GPU", 528_000, 8192)
    assert device["idle_ns"] == 31_000


def test_functions_agree_with_the_calls_of_a_real_program(ffmpeg_trace):
    with Trace(ffmpeg_trace) as trace:
        stats, calls = stats_of([trace]), list(trace.calls())
    assert sum(row.calls for row in stats.functions) == len(calls)
    for row in stats.functions:
        times = [call.duration_ns for call in calls if call.function == row.name]
        assert (row.total_ns, row.min_ns, row.max_ns) == (sum(times), min(times), max(times))
        assert row.deviation_ns == pytest.approx(statistics.pstdev(times), abs=2, rel=1e-6)
    assert [kernel.device_ns for kernel in stats.kernels] == [None] * 4
    assert stats.transfers[1].bytes == 10 * 320 * 240 * 3 // 2  # ten frames of YUV 4:2:0


def test_ranks_add_up_and_their_imbalance_shows(tmp_path):
    files = [small_filter(tmp_path / f"{rank}", 1 + 2 * rank, rank=rank) for rank in (0, 1)]
    stats = offtrace_json("stats", *files)
    blur, scale = stats["kernels"]
    assert (blur["launches"], blur["device_ns"], blur["imbalance"]) == (6, 1_440_000, 1.5)
    assert scale["imbalance"] == stats["imbalance"]["launches"] == 1
    rows = [line.split() for line in offtrace("stats", *files).stdout.splitlines()]
    assert rows[3][0] == "imbalance"
    assert rows[3][4] == "1.41\N{MULTIPLICATION SIGN}"  # of the devices' busy time


def test_openmp_by_source_line_and_variable(omp_faults):
    stats = stats_in(omp_faults)
    loop = by_name(stats.lines)["omp_faults.c:9 in main"]
    assert (loop.launches, loop.bytes_to_device, loop.bytes_from_device) == (4, 4 * 1028, 4 * 4)
    counts = by_name(stats.variables)["counts"]
    assert (counts.allocations, counts.transfers, counts.bytes_from_device) == (1, 6, 3072)
    assert stats.devices[0].peak_bytes == 2048
    assert {kernel.clock for kernel in stats.kernels} == {"region"}
    assert "the whole target region" in offtrace("stats", omp_faults).stdout


def test_busy_time_counts_overlaps_once_however_long_the_run(monkeypatch):
    monkeypatch.setattr(Coverage, "_KEPT", 4)
    coverage = Coverage()
    for start in range(0, 10_000, 100):
        coverage.add(np.array([start + 5, start]), np.array([start + 30, start + 10]))
    assert coverage.total == 3000


def test_names_are_printed_as_text(tmp_path):
    with scene(tmp_path / "t") as s:
        s.launch(s.kernel(s.program(), "\x1b[2Jk"))
    output = offtrace("stats", tmp_path / "t").stdout
    assert "\\x1b[2Jk" in output
    assert "No device time came" in output


def test_says_when_a_bandwidth_rests_on_a_part_of_the_bytes(tmp_path):
    with scene(tmp_path / "t") as s:
        buffer = s.buffer(4000)
        s.write(buffer, bytes(8))
        s.transfer("clEnqueueWriteBuffer", "input", buffer, bytes(4000), blocking_write=0)
    assert "Only 8 B to device had a time." in offtrace("stats", tmp_path / "t").stdout
