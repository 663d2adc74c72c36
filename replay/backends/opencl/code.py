"""The sources, headers and binaries in a trace, as files."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.replay.backends.opencl.origins import BUILDS
from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.tracer.trace.call import Call, Note
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

_MAKERS = [f"clCreateProgramWith{form}" for form in ("Source", "Binary", "IL")]
_USERS = (*BUILDS, "clCreateKernel", "clCreateKernelsInProgram")


def files_in(trace: Trace) -> Iterator[File]:
    makers: list[Call] = []
    builds: dict[int, Call] = {}
    kernels: dict[int, dict[str, None]] = defaultdict(dict)
    for call in trace.calls(functions=[*_MAKERS, *_USERS]):
        if call.function in BUILDS:
            builds[call.args["program"]] = call
        elif call.function in _MAKERS and call.result:
            makers.append(call)
        for note in call.notes("kernel"):
            kernels[call.args["program"]][note["name"]] = None
    for call in makers:
        title, names = trace.table.object_name(call.result), list(kernels[call.result])
        stem = plain_name(names[0] if len(names) == 1 else title)
        about = f"{title}, with {', '.join(names)}" if names else title
        build = builds.get(call.result)
        if build and build.args["options"]:
            about += f"; built with {build.args['options']}"
        yield from _forms(call, stem, about)
        if build and (included := build.note("includes")):
            yield from _headers(included, included["includes"], PurePosixPath(), set())


def _forms(call: Call, stem: str, about: str) -> Iterator[File]:
    if strings := call.args.get("strings"):
        text = "".join(each for each in strings if isinstance(each, str))
        yield File(PurePosixPath(f"{stem}.cl"), encoded(text), f"source of {about}")
    ending = "spv" if "il" in call.args else "bin"
    for binary in call.args.get("binaries") or [call.args.get("il")]:
        if isinstance(binary, Data):
            yield File(PurePosixPath(f"{stem}.{ending}"), bytes(binary), f"binary of {about}")


def _headers(
    note: Note, includes: dict[str, dict[str, int]], folder: PurePosixPath, seen: set[int]
) -> Iterator[File]:
    """Each goes where its #include finds it, unless that is outside the folder, or hidden."""
    for names in includes.values():
        for name, number in names.items():
            if number not in seen:
                seen.add(number)
                file, place = note["files"][number], folder / name
                about = f"included from {file['path']}"
                is_hidden = any(part.startswith(".") for part in place.parts)  # as .. and .git
                if place.is_absolute() or is_hidden or not place.name or "\0" in name:
                    place = PurePosixPath("outside", f"{plain_name(place.stem)}.h")
                    about += "; to use edits of it, change its #include"
                yield File(place, encoded(file["text"]), about)
                yield from _headers(note, file["includes"], place.parent, seen)
