"""Writes a trace's code, and a capsule's memory, as ordinary files."""

import contextlib
import io
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np

from offtrace.replay.backends.registry import BACKENDS, apis_called
from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.replay.engine.job import Options
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.picking import launches_in
from offtrace.replay.engine.settings import DTYPES
from offtrace.replay.tools.extract.extraction import extract
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import scratch_folder, written_folder
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.reader import Trace


def unpack(
    trace: Trace,
    launch: int | None,
    folder: Path,
    options: Options,
    warn: Callable[[str], None],
    *,
    force: bool = False,
) -> list[tuple[Path, str]]:
    """Gives each file with what it is."""
    with contextlib.ExitStack() as stack:
        if launch is not None and not trace.facts("capsule"):
            path = stack.enter_context(scratch_folder()) / "capsule"
            capsule = extract(trace, launches_in(trace, launch, launch + 1, None), path, options)
            for warning in capsule.warnings:
                warn(f"warning: {warning}")
            trace, launch = stack.enter_context(Trace(path)), 0
        files = [file for api in apis_called(trace) for file in BACKENDS[api].code_files(trace)]
        if trace.facts("capsule"):
            (call,) = launches_in(trace, launch or 0, (launch or 0) + 1, None)
            files += _memory(trace, call, options.tolerance.dtype)
    if not files:
        raise OfftraceError(f"{trace.path} holds no kernel's code; see `offtrace info`")
    return _write(_named_apart(files), folder, force)


def _memory(trace: Trace, launch: Call, usual_dtype: str | None) -> Iterator[File]:
    for call in trace.calls(launch.id):
        if call.id != launch.id and call.launch is not None:
            return
        when = "before" if call.id == launch.id else "after"
        for note in call.notes("operand"):
            parameter = re.search(r"\((\w+)\)$", note["argument"])
            name = plain_name(parameter[1] if parameter else note["name"].partition("[")[0])
            array, saved = _array(note, usual_dtype), io.BytesIO()
            np.save(saved, array)
            shape = "x".join(map(str, array.shape))
            about = f"{note['name']}, {note['argument']}, {when} the launch: {shape} {array.dtype}"
            yield File(PurePosixPath(f"{name}.{when}.npy"), saved.getvalue(), about)


def _array(note: Note, usual_dtype: str | None) -> np.ndarray:
    data = as_bytes(note["data"]).reshape(note["layout"])
    dtype = np.dtype(note["dtype"] if note["dtype"] in DTYPES else usual_dtype or "uint8")
    return data if data.shape[-1] % dtype.itemsize else data.view(dtype)


def _named_apart(files: list[File]) -> list[File]:
    apart: dict[PurePosixPath, File] = {}
    for file in files:
        stem, dot, ending = file.name.name.partition(".")
        name, number = file.name, 1
        while name in apart and (apart[name].data != file.data or ending.endswith("npy")):
            number += 1
            name = name.with_name(f"{stem}-{number}{dot}{ending}")
        apart.setdefault(name, file._replace(name=name))
    return list(apart.values())


def _write(files: list[File], folder: Path, force: bool) -> list[tuple[Path, str]]:
    with written_folder(folder, force=force) as draft:
        for file in files:
            (draft / file.name).parent.mkdir(parents=True, exist_ok=True)
            (draft / file.name).write_bytes(file.data)
    return [(folder / file.name, file.about) for file in files]
