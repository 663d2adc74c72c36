"""The APIs whose calls the analyses understand."""

from offtrace.tracer.analysis.omp.follower import OmpFollower
from offtrace.tracer.analysis.opencl.follower import OpenCLFollower
from offtrace.tracer.analysis.work import Follower, Observer
from offtrace.tracer.trace.reader import Trace

_FOLLOWERS: dict[str, type[Follower]] = {"opencl": OpenCLFollower, "omp": OmpFollower}


def followers_of(trace: Trace, observer: Observer) -> dict[str, Follower]:
    """By API. One that this version does not know gets a follower that tells nothing."""
    return {
        api: _FOLLOWERS.get(api, Follower)(trace, observer)
        for api in dict.fromkeys(trace.table.apis)
    }
