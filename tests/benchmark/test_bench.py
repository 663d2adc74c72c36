"""The benchmark runs, and refuses figures that mean nothing. No time is judged here."""

import sys
from pathlib import Path

import pytest

from support.commands import run

ROOT = Path(__file__).parents[2]


def bench(*rows, rounds=1, **env):
    words = "--rounds", rounds, "--scale", 0.001, *rows
    done = run(sys.executable, "-m", "bench", *words, cwd=ROOT, env={"CLILOADER": "", **env})
    assert "Traceback" not in done.stderr, done.stderr
    lines = [line for line in done.stdout.splitlines() if line.startswith("|")][2:]
    return done.returncode, [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def test_rows_give_medians_with_their_spread_and_target():
    status, [[row, _, median, spread, target, verdict]] = bench("size", rounds=2)
    least, most = map(float, spread.split(" to "))
    assert (status, row, target) == (0, "size", "at most 6")
    assert least <= float(median.split()[0]) <= most
    assert verdict == "MISSED"  # 200 calls do not pay for the table of functions


def test_chosen_rows_run_and_say_what_they_lack():
    status, table = bench("call", "stream", "data", "1m-calls", BABELSTREAM="")
    figures = {(row, what): median for row, what, median, *_ in table}
    assert status == 0, table
    assert {row for row, _ in figures} == {"call", "stream", "data", "1m-calls"}
    assert figures["call", "recorded"].endswith(" ns")
    assert 1 <= float(figures["data", "trace of 40 equal uploads / one upload"][:-1]) < 1.1
    lacking = [what for _, what in figures if "needs" in what]
    assert "CLILOADER" in lacking[0]
    assert "BABELSTREAM" in lacking[1]


def test_a_peer_that_logs_nothing_fails_the_row():
    status, table = bench("call", CLILOADER="true")
    assert status == 1
    assert table[-1][1] == "FAILED: `cliloader -h -d` logged nothing"


def test_an_interrupted_row_gives_the_figures_that_it_has(tmp_path):
    (peer := tmp_path / "peer").write_text("#!/bin/sh\nkill $PPID\n")
    peer.chmod(0o700)
    status, table = bench("call", "size", CLILOADER=str(peer))
    assert status == 1
    assert [what for _, what, *_ in table][1:] == ["recorded", "INTERRUPTED in round 1"]


def test_a_trace_that_lacks_calls_is_refused(opencl_trace, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT)
    from bench.figures import SpoiltError
    from bench.workbench import check_trace

    whole, cut = opencl_trace("saxpy"), tmp_path / "cut.offtrace"
    check_trace(whole, {"clEnqueueNDRangeKernel": 1})
    with pytest.raises(SpoiltError, match="1 of 2 calls of clEnqueueNDRangeKernel"):
        check_trace(whole, {"clEnqueueNDRangeKernel": 2})
    cut.write_bytes(whole.read_bytes()[:-100])
    with pytest.raises(SpoiltError, match="truncated"):
        check_trace(cut, {})
