"""The line inside an OpenMP kernel, on the host plugin: its launch runs again, under watch."""

import contextlib
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.omp import watchpoints
from offtrace.replay.backends.omp.launches import Launch as OmpLaunch
from offtrace.replay.backends.omp.variants import VariantBuilder
from offtrace.replay.backends.shared.changes import Changes, UnfitError
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import Probe, Run, Stop
from offtrace.replay.tools.edit.bench import Bench
from offtrace.replay.tools.sanitize import masks
from offtrace.replay.tools.sanitize.experiment import FILLING, ZERO
from offtrace.replay.tools.sanitize.report import Finding
from offtrace.replay.tools.sanitize.session import Session
from offtrace.tracer import linux
from offtrace.tracer.api.omp.notes import THREAD
from offtrace.tracer.model.omp.items import KINDS
from offtrace.tracer.recorder.symbolizer import Binary, Symbolizer
from offtrace.tracer.trace.stacks import Site, function_of_region

_LEAST_GUARD = 1 << 16
_UNWATCHED = 1 << 12  # bytes at a guard's far end, whose page may hold other things


class _Caught(NamedTuple):
    number: int  # of the finding
    image: bytes
    offset: int
    address: int | None


def add_omp_kernel_lines(session: Session) -> None:
    by_process: dict[int, list[Finding]] = {}
    for finding in session.findings:
        if finding.access and finding.offset is not None:
            by_process.setdefault(session.trace.call(finding.call).process, []).append(finding)
    for process, findings in by_process.items():
        locate(session, process, findings)


def locate(session: Session, process: int, findings: Sequence[Finding]) -> dict[int, int]:
    """Sets their `kernel_site`. Gives the address at fault of each crash, by its call."""
    findings = [each for each in findings if _may_run_on_host(session, each)]
    if not findings:
        return {}
    messages: list[object] = []
    guard_bytes = max(session.guard_bytes.get(process, 0), _LEAST_GUARD)
    probes, poisons = [_LineProbe(findings)], (FILLING, ZERO)
    session.replay(process, probes, messages.append, poisons=poisons, guard_bytes=guard_bytes)
    caught = [each for each in messages if isinstance(each, _Caught)]
    _add_lines(findings, caught)
    return {findings[each.number].call: each.address for each in caught if each.address is not None}


def _may_run_on_host(session: Session, finding: Finding) -> bool:
    """A launch that was recorded on a GPU has no `thread` note, and needs `--device host`."""
    call = session.trace.call(finding.call)
    return call.function in KINDS and bool(call.note(THREAD) or session.options.device)


def _add_lines(findings: Sequence[Finding], caught: Sequence[_Caught]) -> None:
    with contextlib.ExitStack() as stack:
        symbolizer = stack.enter_context(contextlib.closing(Symbolizer(os.geteuid())))
        binaries: dict[bytes, Binary] = {}
        for image in {each.image for each in caught}:
            file = stack.enter_context(open(linux.memfd_create("device-image"), "wb", buffering=0))
            file.write(image)
            binaries[image] = Binary(f"image {len(binaries)}", "", file.fileno(), wants_lines=True)
        for number, image, offset, _ in caught:
            places = [each for each in symbolizer.locate(binaries[image], offset) if each[2]]
            own = [each for each in places if not (each[1] or "").startswith("/usr/")]
            for function, path, line in (own or places)[:1]:
                name, file_name = function_of_region(function), os.path.basename(path or "")
                findings[number].kernel_site = Site(function=name, file=file_name, line=line)


class _LineProbe(Probe):
    def __init__(self, findings: Sequence[Finding]) -> None:
        self._findings = findings

    def before(self, run: Run, launch: Launch) -> None:
        if not isinstance(launch, OmpLaunch):
            return
        for number, finding in enumerate(self._findings):
            if finding.call == launch.call.id and (image := launch.host_image()):
                self._examine(run, launch, finding, number, image)
        if launch.call.id >= self._findings[-1].call:
            raise Stop

    def _examine(
        self, run: Run, launch: OmpLaunch, finding: Finding, number: int, image: bytes
    ) -> None:
        watched = None if finding.rule == "crash" else _bytes_at_fault(launch, finding)
        if not (watched or finding.rule == "crash"):
            return
        bench, builder = Bench(run, launch), VariantBuilder(launch)
        try:  # while one thread steps through a page, others could use it unseen
            variant = builder.variant(launch, Changes(threads=1 if watched else None))
        except UnfitError:
            variant = builder.variant(launch, Changes())
        with watchpoints.catching(watched, lambda *at: run.send(_Caught(number, image, *at))):
            variant.run()
        bench.load(bench.inputs)


def _bytes_at_fault(launch: OmpLaunch, finding: Finding) -> watchpoints.Watched | None:
    wanted = finding.object, finding.allocated_by
    operand = next((o for o in launch.operands() if (o.name, o.block.made_by) == wanted), None)
    if not (operand and operand.block.padding and finding.offset is not None):
        return None
    start, is_write = operand.address(), finding.access == "write"
    if finding.rule == "uninitialised-read":
        holes = masks.holes_in(operand.read(), FILLING)
        return None if holes is None else watchpoints.Watched(start, holes, FILLING, is_write)
    size = operand.block.padding.margin - _UNWATCHED
    start += -size if finding.offset < 0 else operand.size
    Region(start, size).view()[:] = FILLING
    return watchpoints.Watched(start, np.ones(size, np.bool_), FILLING, is_write)
