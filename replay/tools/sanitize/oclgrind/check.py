"""Chooses what Oclgrind runs: the launches with a fault, and then a sample of each kernel's."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from offtrace.replay.backends.opencl.guards import IMAGES_UNGUARDED
from offtrace.replay.tools.sanitize.experiment import ZERO
from offtrace.replay.tools.sanitize.oclgrind.reading import Reading
from offtrace.replay.tools.sanitize.oclgrind.sampling import Sample, Sampler
from offtrace.replay.tools.sanitize.oclgrind.simulator import (
    Job,
    Outcome,
    Simulator,
    find_library,
    saved_launch,
)
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.files import scratch_folder

_TOTAL_SECONDS = 20
# For a launch with a fault, for a kernel's first, and for its others.
_FAULTY_SECONDS, _FIRST_SECONDS, _OTHER_SECONDS = 5, 1.5, 0.25
_MOST_RACE_BYTES = 1 << 24  # Oclgrind keeps about 50 bytes for each
_HAVE_A_LINE = ("out-of-bounds", "uninitialised-read", "read-only-write", "crash", "hang")

Outcomes = dict[Job, Outcome]


def check_inside_kernels(session: Session) -> None:
    if not (launches := session.launches_of("opencl")):
        return
    if not (library := find_library() if session.uses_oclgrind else None):
        state = "not installed" if session.uses_oclgrind else "turned off"
        why = f"that and the lines inside kernels need Oclgrind, which is {state}"
        session.leave_unchecked(["kernel-race"], "every OpenCL launch", why, optional=True)
        return
    faults = [each for each in session.findings if each.rule in _HAVE_A_LINE and each.kernel]
    with scratch_folder() as folder:
        samples = _samples(session, launches, {each.call for each in faults}, folder)
        jobs = {each.call: list(_jobs(each, faults)) for each in samples}
        listed = [job for each in samples if not each.why_not for job in jobs[each.call]]
        listed.sort(key=lambda job: job.check == "UNINITIALIZED")  # it gives only warnings
        outcomes = Simulator(library, folder, session.begin_step()).run(listed, _TOTAL_SECONDS)
        again = [
            job._replace(full_fences=True) for job in outcomes if _may_lack_fence(outcomes[job])
        ]
        fenced = Simulator(library, folder, session.begin_step()).run(again, _TOTAL_SECONDS / 2)
        has_seen_images = any(each.writes_images for each in samples)
        for sample in samples:
            mine = {job: outcomes[job] for job in jobs[sample.call] if job in outcomes}
            _read(session, sample.call, mine, fenced, folder)
            late = sample.why_not or "Oclgrind's time was up; choose kernels with --kernel"
            outcome = mine.get(jobs[sample.call][0], Outcome(why_partial=late))
            if not sample.rank:
                has_seen_images &= outcome.has_run or not sample.writes_images
                _leave_unchecked(session, sample, outcome)
    if has_seen_images:
        session.mark_checked(IMAGES_UNGUARDED)


def _samples(
    session: Session, launches: dict[int, list[int]], faulty: set[int], folder: Path
) -> list[Sample]:
    """The most useful first. Unwritten memory holds zeros here, the least likely to crash."""
    samples: list[Sample] = []

    def receive(message: object) -> None:
        if isinstance(message, Sample):
            samples.append(message)

    for process, calls in launches.items():
        last = min(calls[-1], session.broke_down_at.get(process, calls[-1]))
        probe = Sampler(frozenset(calls), faulty, last, folder)
        if why := session.replay(process, [probe], receive, poisons=(ZERO, ZERO)).breakdown:
            rest = "some OpenCL launches", f"the replay that samples them {why}"
            session.leave_unchecked(["kernel-race"], *rest, optional=True)
    return sorted(samples, key=lambda each: (each.call not in faulty, each.rank, each.call))


def _jobs(sample: Sample, faults: Sequence[Finding]) -> Iterator[Job]:
    """The first runs the launch as it is."""
    mine = [each for each in faults if each.call == sample.call]
    seconds = _FAULTY_SECONDS if mine else _OTHER_SECONDS if sample.rank else _FIRST_SECONDS
    seconds = _FIRST_SECONDS if any(each.rule == "hang" for each in mine) else seconds
    read_only = next((each.argument for each in mine if each.rule == "read-only-write"), None)
    is_small = sample.size <= _MOST_RACE_BYTES
    yield Job(sample.call, seconds, "DATA_RACES" if is_small else None, read_only)
    # Oclgrind takes what it knows of an image for uninitialised.
    if is_small and not (sample.rank or mine or sample.has_images):
        yield Job(sample.call, _OTHER_SECONDS, "UNINITIALIZED")
    for each in mine:
        if each.rule == "uninitialised-read" and each.argument is not None:
            yield Job(sample.call, seconds, None, cut=(each.argument, each.offset or 0))


def _may_lack_fence(outcome: Outcome) -> bool:
    races = (each.steps for each in outcome.entries if each.kind == "race")
    return any(first.group == second.group for first, second, *_ in races)


def _read(session: Session, call: int, outcomes: Outcomes, fenced: Outcomes, folder: Path) -> None:
    if not any(each.entries for each in outcomes.values()):
        return
    reading = Reading(session, call, saved_launch(folder, call))
    for job, outcome in outcomes.items():
        if job.cut:
            reading.locate_unwritten_read(job.cut[0], outcome.entries)
        elif job.check == "UNINITIALIZED":
            reading.report_unset_values(outcome.entries)
        else:
            again = fenced.get(job._replace(full_fences=True), Outcome())
            reading.report(outcome.entries, again.entries if again.has_run else None)


def _leave_unchecked(session: Session, sample: Sample, outcome: Outcome) -> None:
    why = "" if outcome.entries else outcome.why_partial
    if sample.size > _MOST_RACE_BYTES and not sample.why_not:
        why = f"Oclgrind looks for races only in up to {_MOST_RACE_BYTES >> 20} MiB of memory"
    if why:
        what = title_of_launch(session.trace.call(sample.call))
        session.leave_unchecked(["kernel-race"], what, why, optional=True)
