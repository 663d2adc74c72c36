"""Writes out what a running `--last` recording holds now."""

import contextlib
import itertools
import os
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, check_output, written_whole
from offtrace.tracer.recorder import procfs, remote
from offtrace.tracer.recorder.output import before_suffix, filled_in
from offtrace.tracer.recorder.recording import Recording
from offtrace.tracer.trace.excerpt import Excerpt
from offtrace.tracer.trace.frames import NOT_A_TRACE
from offtrace.tracer.trace.reader import Trace
from offtrace.tracer.trace.run_numbers import RunNumbers
from offtrace.tracer.trace.warnings import warnings_of
from offtrace.tracer.trace.writer import Writer

_ANSWER_SECONDS = 60


def save(pid: int, output: AnyPath | None = None, *, force: bool = False) -> list[Recording]:
    """Saves the window of the `--last` recording of process `pid`, which goes on.

    `pid` may also be the recorder's, or a launcher's: then each rank on this host is saved.
    `output` may hold {pid}, {host} and {rank}. The default is NAME.saved1.offtrace, or the next
    number that is free, beside the recording's own file.
    """
    with contextlib.ExitStack() as stack:
        # All are asked before any is copied, so that they show about the same moment.
        windows = [_ask(stack, address) for address in _recorders_of(pid)]
        if (
            output
            and len(windows) > 1
            and not any(f"{{{k}}}" in str(output) for k in ("rank", "pid"))
        ):
            ranks = {trace.meta.get("rank") for _, trace in windows}
            output = before_suffix(str(output), "{rank}" if len(ranks) == len(windows) else "{pid}")
        paths = [_path_for(output, answer, trace.meta) for answer, trace in windows]
        recording_to = [answer["path"] for answer, _ in windows]
        for path in paths:
            if any(os.path.realpath(path) == each for each in recording_to):
                raise OfftraceError(f"{path} is still being recorded to; choose another name")
            check_output(path, NOT_A_TRACE, force=force)
        return [_write(path, *window) for path, window in zip(paths, windows, strict=True)]


def _recorders_of(pid: int) -> list[remote.Address]:
    if not procfs.is_running(pid):
        raise OfftraceError(f"there is no process {pid}; find the right one with `ps`")

    def descends(process: int, ancestor: int) -> bool:
        with contextlib.suppress(OSError):
            return procfs.descends_from(process, ancestor)
        return False

    running = sorted(remote.addresses(), key=lambda address: address.program)
    found = (
        [each for each in running if pid in (each.program, each.recorder)]
        or [each for each in running if descends(pid, each.program)]
        or [each for each in running if descends(each.program, pid) or descends(each.recorder, pid)]
    )
    if not found:
        raise _not_rolling(pid)
    return found


def _not_rolling(pid: int) -> OfftraceError:
    return OfftraceError(
        f"no --last recording of process {pid} is running; if one has stopped, its trace is "
        f"complete already. To start one, run `offtrace attach {pid} --last 1000`"
    )


def _ask(stack: contextlib.ExitStack, address: remote.Address) -> tuple[remote.Message, Trace]:
    try:
        answer, descriptors = remote.ask(address, {"request": "save"}, _ANSWER_SECONDS)
    except PermissionError:
        raise OfftraceError(
            f"process {address.program} is recorded by another user; run offtrace as that user"
        ) from None
    except TimeoutError:
        raise OfftraceError(
            f"the recorder, process {address.recorder}, does not answer; if it is stopped, let it "
            f"go on with `kill -CONT {address.recorder}`"
        ) from None
    except OSError:
        raise _not_rolling(address.program) from None
    if not descriptors:
        raise _not_rolling(address.program)
    stack.callback(os.close, descriptors[0])
    trace = stack.enter_context(Trace(f"/proc/self/fd/{descriptors[0]}"))
    return answer | {"pid": address.program}, trace


def _path_for(output: AnyPath | None, answer: remote.Message, meta: Mapping[str, Any]) -> Path:
    if output:
        values = {"pid": answer["pid"], "host": socket.gethostname(), "rank": meta.get("rank") or 0}
        return filled_in(os.fspath(output), values)
    names = (before_suffix(answer["path"], f"saved{number}") for number in itertools.count(1))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _write(path: Path, answer: remote.Message, trace: Trace) -> Recording:
    with written_whole(path) as file, contextlib.closing(Writer(file.fileno(), trace.meta)) as to:
        Excerpt(trace.frames, trace.index, trace.table, to).copy(answer["spans"])
        for text in answer["gaps"]:
            to.add_fact({"fact": "gap", "text": text})
        to.finish("detach")
    index = to.index
    return Recording(
        path=path,
        exit_status=None,
        calls=index.calls,
        launches=index.launches,
        size=to.size,
        warnings=warnings_of(index.facts),
        run_launches=RunNumbers.of(index.facts).stretches(index.launches),
    )
