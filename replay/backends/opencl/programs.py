"""Makes and builds programs."""

import contextlib
import ctypes
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from offtrace.replay.backends.opencl.contexts import distinct_devices
from offtrace.replay.backends.opencl.driver import (
    COMPILER_FAILURES,
    RefusedError,
    encoded,
    pointers,
    words,
)
from offtrace.replay.backends.opencl.includes import IncludedFiles, included_by, lacking_header
from offtrace.replay.backends.opencl.objects import Context, Program
from offtrace.replay.backends.opencl.parameters import TypeProbe
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.kinds import Remark
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.model.opencl.builds import source_in
from offtrace.tracer.trace.call import Call

# The replay asks which arguments are handles, and of what type a buffer's elements are.
_KEEP_PARAMETER_INFO = "-cl-kernel-arg-info"
_SYNCHRONOUS = {"pfn_notify": None, "user_data": None}


def from_source(s: State, context: Context, source: str) -> int:
    text = encoded(source)
    return s.cl.create("clCreateProgramWithSource", context.handle, 1, pointers([text]), None)


def _create_from_source(s: State, call: Call) -> None:
    context, source = s.objects[call.args["context"]], source_in(call)
    s.objects[call.result] = Program(from_source(s, context, source), context, source)


def _device_list(s: State, call: Call) -> dict[str, Any]:
    devices = distinct_devices(s, call.args.get("device_list") or ())
    return {"num_devices": len(devices), "device_list": words(d.handle for d in devices) or None}


def _create(s: State, call: Call) -> None:
    handle = s.issue(call, **_device_list(s, call))
    s.objects[call.result] = Program(handle, s.objects[call.args["context"]])


def _create_from_binary(s: State, call: Call) -> None:
    if not s.devices.same_platform:
        raise UnreplayableError("the binary is for another vendor, and the trace lacks its source")
    devices = [s.objects[device].handle for device in call.args["device_list"]]
    binaries = dict(zip(devices, map(bytes, call.args["binaries"]), strict=True))
    handle = s.issue(
        call,
        num_devices=len(binaries),
        device_list=words(binaries),
        lengths=words(map(len, binaries.values())),
        binaries=pointers(list(binaries.values())),
    )
    s.objects[call.result] = Program(handle, s.objects[call.args["context"]])


def replace_source(s: State, program: Program, source: str) -> None:
    handle = from_source(s, program.context, source)
    for _ in range(program.references):
        s.cl.clRetainProgram(handle)
        s.cl.clReleaseProgram(program.handle)
    s.cl.clReleaseProgram(handle)
    program.handle = handle


def build(s: State, call: Call) -> None:
    program: Program = s.objects[call.args["program"]]
    program.parameters = {}
    source, options = program.source, call.args["options"] or ""
    headers = [s.objects[header] for header in call.args.get("input_headers") or ()]
    header_handles = [header.handle for header in headers]
    folder: contextlib.AbstractContextManager[object] = contextlib.nullcontext()
    if source is not None and (note := included_by(call)):
        includes = IncludedFiles(note, Path(mkdtemp(dir=s.run.scratch)))
        source = includes.source(source)
        replace_source(s, program, source)
        header_handles = [from_source(s, h.context, includes.source(h.source)) for h in headers]
        options = includes.options(options)
        if includes.uses_names:  # a file in the working directory would come before its copy
            folder = contextlib.chdir(s.run.scratch)
    if source is not None:
        options = f"{options} {_KEEP_PARAMETER_INFO}"
        context = program.context
        program.types = TypeProbe(s.cl, context.handle, lambda: context.own_queue, source, options)
    try:
        with folder:
            s.issue(
                call,
                options=encoded(options) if options else None,
                input_headers=words(header_handles) or None,
                **_device_list(s, call),
                **_SYNCHRONOUS,
            )
    except RefusedError as refusal:
        _explain(s, call, program, refusal)


def link(s: State, call: Call) -> None:
    context, status = s.objects[call.args["context"]], ctypes.c_int32()
    given = {**_device_list(s, call), **_SYNCHRONOUS, "errcode_ret": ctypes.byref(status)}
    # A link that fails may still give a program, which holds the log.
    handle = s.cl.clLinkProgram(*s.encoder.live(call.function, call.args, given))
    parts = call.args["input_programs"] or ()
    program = Program(handle, context, is_edited=not s.edited_programs.isdisjoint(parts))
    if handle and call.result:
        s.objects[call.result] = program
    if status.value:
        _explain(s, call, program, RefusedError(status.value))


def _explain(s: State, call: Call, program: Program, refusal: RefusedError) -> None:
    subject = program.handle, program.context.devices[0].handle
    log = s.cl.text("clGetProgramBuildInfo", *subject, of="CL_PROGRAM_BUILD_LOG").strip()
    if call.args["pfn_notify"] and not call.status and refusal.status in COMPILER_FAILURES:
        # The recorded call returned before its outcome was known, and may have failed too.
        s.findings.note(Remark(text=f"the build at call {call.id} failed:\n{log}"))
    elif not call.status and (name := lacking_header(call, program.source or "", log)):
        raise UnreplayableError(f"the trace lacks {name}, which the source includes:\n{log}")
    else:
        raise RefusedError(refusal.status, log)


CREATORS = {
    "source": _create_from_source,
    "binary": _create_from_binary,
    "il": _create,
    "built-in": _create,
    "programs": link,
}
