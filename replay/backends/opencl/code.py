"""The sources, headers and binaries in a trace, as files."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.tracer.api.opencl.notes import INCLUDES, Directives, Includes
from offtrace.tracer.model.opencl.builds import Builds, source_in
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace


def files_in(trace: Trace) -> Iterator[File]:
    builds = Builds(trace).advance(len(trace))
    kernels: dict[int, dict[str, None]] = defaultdict(dict)
    for kernel in builds.kernels.values():
        kernels[kernel.program][kernel.name] = None
    for program_id, program in builds.programs.items():
        title, names = trace.table.object_name(program_id), list(kernels[program_id])
        stem = plain_name(names[0] if len(names) == 1 else title)
        about = f"{title}, with {', '.join(names)}" if names else title
        build = trace.call(program.builds[-1]) if program.builds else None
        if build and build.args["options"]:
            about += f"; built with {build.args['options']}"
        yield from _forms(trace.call(program.made), stem, about)
        if build and (included := build.note(INCLUDES)):
            yield from _headers(included, included["includes"], PurePosixPath(), set())


def _forms(call: Call, stem: str, about: str) -> Iterator[File]:
    if text := source_in(call):
        yield File(PurePosixPath(f"{stem}.cl"), encoded(text), f"source of {about}")
    ending = "spv" if "il" in call.args else "bin"
    for binary in call.args.get("binaries") or [call.args.get("il")]:
        if isinstance(binary, Data):
            yield File(PurePosixPath(f"{stem}.{ending}"), bytes(binary), f"binary of {about}")


def _headers(
    note: Includes, includes: Directives, folder: PurePosixPath, seen: set[int]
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
