import json
from collections import Counter, defaultdict
from itertools import pairwise

from offtrace.tracer import Trace
from offtrace.tracer.analysis.export import json_pieces
from support.commands import offtrace
from support.scenes import scene, small_filter


def events_of(path, *calls):
    with Trace(path) as trace:
        return json.loads("".join(json_pieces([trace], *calls)))["traceEvents"]


def names(events, kind):
    return {(e["pid"], e.get("tid")): e["args"]["name"] for e in events if e["name"] == kind}


def test_flows_lead_from_each_enqueue_to_its_run(faults):
    events = events_of(faults)
    slices = {(e["pid"], e["tid"], e["ts"]): e for e in events if e["ph"] == "X"}
    flows = defaultdict(dict)
    for event in events:
        if event["ph"] in "sf":
            flows[event["id"]][event["ph"]] = slices[event["pid"], event["tid"], event["ts"]]
    enqueues = [e for e in slices.values() if e["cat"] == "call" and "Enqueue" in e["name"]]
    assert len(flows) == len(enqueues) > 20
    tracks = names(events, "thread_name")
    for flow in flows.values():
        call, run = flow["s"], flow["f"]
        assert call["args"]["call"] == run["args"]["call"]
        assert run["name"] == call["args"].get("kernel name", call["name"])
        assert tracks[call["pid"], call["tid"]].startswith("thread ")
        assert tracks[run["pid"], run["tid"]].startswith("queue#1")


def test_ranks_share_one_timeline_by_their_wall_clocks(tmp_path):
    files = [
        small_filter(tmp_path / f"r {rank}", rank=rank, wall_origin_ns=10**18 + 5000 * rank)
        for rank in (0, 1)
    ]
    offtrace("export", *files, "-o", tmp_path / "é.json")
    events = json.loads((tmp_path / "é.json").read_text())["traceEvents"]
    assert sorted(names(events, "process_name").values()) == [
        "rank 0: ./filter (pid 4021)", "rank 0: Test GPU (device#1)",
        "rank 1: ./filter (pid 4021)", "rank 1: Test GPU (device#1)",
    ]  # fmt: skip
    assert [e["ts"] for e in events if e["name"] == "clCreateContext"] == [1000, 1005]
    assert [e["args"]["bytes"] for e in events if e["ph"] == "C"] == [4096, 8192, 4096, 0] * 2


def test_commands_that_overlap_get_tracks_of_their_own(tmp_path):
    with scene(tmp_path / "t") as s:
        kernel = s.kernel(s.program(), "scale")
        for _ in range(40):
            s.launch(kernel, runs=8000)
            s.device_free = 0
        s.finish()
    tracks = defaultdict(list)
    for event in events_of(tmp_path / "t"):
        if event.get("cat") == "kernel":
            tracks[event["tid"]].append(event)
    assert len(tracks) == 3
    assert all(a["ts"] + a["dur"] <= b["ts"] for t in tracks.values() for a, b in pairwise(t))


def test_openmp_regions_say_what_their_time_is(omp_faults):
    regions = [e for e in events_of(omp_faults) if e.get("cat") == "kernel"]
    assert Counter(e["name"] for e in regions)["main:9"] == 4
    assert all("target region" in e["args"]["time"] for e in regions)


def test_exports_a_range_of_calls(tmp_path):
    events = events_of(small_filter(tmp_path / "t"), 13, 15)
    assert [e["name"] for e in events if e["ph"] == "X"] == [
        "clEnqueueNDRangeKernel", "clSetKernelArg", "blur"
    ]  # fmt: skip


def test_does_not_overwrite_a_trace(tmp_path):
    before = small_filter(tmp_path / "t").read_bytes()
    assert (
        "also used by this command"
        in offtrace("export", tmp_path / "t", "-o", tmp_path / "t", expect=2).stderr
    )
    assert (tmp_path / "t").read_bytes() == before


def test_accents_are_written_as_they_are(tmp_path):
    with scene(tmp_path / "t", command=["./zoé"]) as s:
        s.launch(s.kernel(s.program(), "latin\udce9"))
    offtrace("export", tmp_path / "t", "-o", tmp_path / "t.json")
    text = (tmp_path / "t.json").read_text("utf-8")
    assert "./zoé" in text
    assert "latin\udce9" in [e["args"].get("kernel name") for e in json.loads(text)["traceEvents"]]
