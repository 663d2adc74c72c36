"""What a trace says that each map moved is what the runtime's own log says."""

import re
from collections import Counter

from offtrace.replay import replay
from offtrace.tracer import Trace
from offtrace.tracer.api.omp.constants import Effect
from offtrace.tracer.model.omp.items import KINDS, items_of
from support import openmp
from support.commands import offtrace

COPY = re.compile(r"Copying data from (host|device) to .*HstPtr=(\w+).*Size=([1-9]\d*)")
SOURCES = {"host": Effect.SENT, "device": Effect.RECEIVED}


def test_random_maps(tmp_path):
    program = openmp.build("verdicts/random_maps", tmp_path, "-fuse-ld=lld")
    path, env = tmp_path / "t.offtrace", openmp.ENVIRONMENT | {"LIBOMPTARGET_INFO": "32"}
    log = offtrace("record", "-o", path, "--", program, env=env).stderr
    logged = Counter((side, int(start, 16), int(size)) for side, start, size in COPY.findall(log))
    with Trace(path) as trace:
        calls = [call for call in trace.calls(functions=list(KINDS)) if not call.inner]
    traced = Counter(
        (side, item.begin, item.size)
        for call in calls
        for item in items_of(call)
        for side, effect in SOURCES.items()
        if item.effects & effect
    )
    assert (traced - logged, logged - traced) == ({}, {})
    assert logged.total() > 200
    report = replay(path)
    assert report.status == "match", report
