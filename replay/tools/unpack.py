"""Writes a trace's code, and a capsule's memory, as ordinary files."""

import contextlib
import io
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from offtrace.replay.backends.registry import BACKENDS, apis_called
from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.replay.engine.launch_outputs import as_bytes
from offtrace.replay.engine.picking import launches_in
from offtrace.replay.engine.settings import DTYPES
from offtrace.replay.tools.arguments import TraceOrPath, no_progress, opened, options_from
from offtrace.replay.tools.extract.draft import write_draft
from offtrace.tracer.analysis.text import suggested
from offtrace.tracer.api.notes import CAPSULE, OPERAND, Operand
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import AnyPath, scratch_folder, written_folder
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace


@dataclass
class Unpacked:
    files: dict[Path, str]  # with what each one is
    warnings: list[str]


def unpack(
    path: TraceOrPath,
    output: AnyPath,
    *,
    launch: int | None = None,
    dtype: str | None = None,
    device: str | int | None = None,
    force: bool = False,
) -> Unpacked:
    """Writes the files into a folder. For a launch of a session, this runs the trace's code."""
    options, warnings = options_from(device, dtype=dtype), []
    with contextlib.ExitStack() as stack:
        trace = stack.enter_context(opened(path))
        source = trace.path
        if launch is not None and not trace.facts(CAPSULE):
            # A draft, unlike a capsule, has the memory exactly as it was.
            launches = launches_in(trace, launch, launch + 1, None)
            scratch = stack.enter_context(scratch_folder())
            draft = write_draft(trace, launches, scratch / "draft.offtrace", options, no_progress)
            trace, launch, warnings = stack.enter_context(Trace(draft.path)), 0, draft.warnings
        files = [file for api in apis_called(trace) for file in BACKENDS[api].code_files(trace)]
        if trace.facts(CAPSULE):
            (call,) = launches_in(trace, launch or 0, (launch or 0) + 1, None)
            files += _memory(trace, call, dtype)
    if not files:
        raise OfftraceError(f"{source} holds no kernel's code; see {suggested('info', source)}")
    files = _with_unique_names(files)
    with written_folder(output, force=force) as folder:
        for file in files:
            (folder / file.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / file.name).write_bytes(file.data)
    return Unpacked({Path(output, file.name): file.about for file in files}, warnings)


def _memory(trace: Trace, launch: Call, default_dtype: str | None) -> Iterator[File]:
    for call in trace.calls(launch.id):
        if call.id != launch.id and call.launch is not None:
            return
        when = "before" if call.id == launch.id else "after"
        for note in call.notes(OPERAND):
            parameter = re.search(r"\((\w+)\)$", note["argument"])
            name = plain_name(parameter[1] if parameter else re.split(r"[\[(]", note["name"])[0])
            array, saved = _array(note, default_dtype), io.BytesIO()
            np.save(saved, array)
            shape = "x".join(map(str, array.shape))
            about = f"{note['name']}, {note['argument']}, {when} the launch: {shape} {array.dtype}"
            yield File(PurePosixPath(f"{name}.{when}.npy"), saved.getvalue(), about)


def _array(note: Operand, default_dtype: str | None) -> np.ndarray:
    data = as_bytes(note["data"]).reshape(note["layout"])
    dtype = np.dtype(note["dtype"] if note["dtype"] in DTYPES else default_dtype or "uint8")
    array = data if data.shape[-1] % dtype.itemsize else data.view(dtype)
    shape = note.get("shape", ())
    if note["dtype"] and shape and (parts := array.size // max(math.prod(shape), 1)) in (1, 2):
        # A Fortran array, whose elements have two parts if they are complex.
        is_complex = parts == 2 and dtype.name in ("float32", "float64")
        array = array.view(f"c{2 * dtype.itemsize}") if is_complex else array
        return array.reshape(shape, order="F") if array.size == math.prod(shape) else array
    return array


def _with_unique_names(files: list[File]) -> list[File]:
    unique: dict[PurePosixPath, File] = {}
    for file in files:
        stem, dot, ending = file.name.name.partition(".")
        name, number = file.name, 1
        while name in unique and (unique[name].data != file.data or ending.endswith("npy")):
            number += 1
            name = name.with_name(f"{stem}-{number}{dot}{ending}")
        unique.setdefault(name, file._replace(name=name))
    return list(unique.values())
