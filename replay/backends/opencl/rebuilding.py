"""Builds a recorded program again, from an edited source or with more options."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from offtrace.replay.backends.opencl import programs
from offtrace.replay.backends.opencl.driver import RefusedError
from offtrace.replay.backends.opencl.objects import Program
from offtrace.replay.backends.opencl.recorded import calls_making, rewritten, source_program
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.backends.shared.changes import Changes, Editing, SourceFile, UnfitError
from offtrace.replay.engine.kinds import Adapted
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.includes import find_includes, lookups_in
from offtrace.tracer.api.opencl.preprocessor import directives_in
from offtrace.tracer.model.opencl.builds import BUILDS, CODES, source_in
from offtrace.tracer.model.opencl.signatures import signature_in
from offtrace.tracer.trace.call import Call, Note

_DEFINITION = re.compile(r"""(?:^|\s)-D\s*(\w+)(?:"[^"]*"|\S)*""")
_FOLDER = re.compile(r"""(?:^|\s)-I\s*((?:"[^"]*"|\S)+)""")
_UNNAMED_PLACE = re.compile(r"(?:<kernel>|/\S*/offtrace-\S*/(\d+)\.h):(\d+):")

spare_ids = itertools.count(1 << 62, 1 << 8)  # for objects that the trace does not have


def text_of(source: SourceFile) -> str:
    if b"\0" in source.data:
        raise UnfitError(f"{source.path} is not text in UTF-8; save it as that")
    return source.data.decode("utf-8-sig", "surrogateescape")


def with_users_places(log: str, source: SourceFile | None, headers: Sequence[str]) -> str:
    """NVIDIA's compiler ignores the #line that heads the edited source and each header's copy."""

    def place(found: re.Match[str]) -> str:
        names = [str(source.path)] if source and not found[1] else headers[int(found[1] or 0) :]
        return f"{names[0]}:{int(found[2]) - 1}:" if names and (source or found[1]) else found[0]

    return _UNNAMED_PLACE.sub(place, log)


def build_or_rescue(s: State, call: Call) -> None:
    """A source that no longer builds as it is may build with the user's changes."""
    try:
        programs.build(s, call)
    except (RefusedError, UnreplayableError):
        edit = next((probe for probe in s.run.probes if isinstance(probe, Editing)), None)
        has_source = s.objects[call.args["program"]].source
        if call.status or not (
            has_source and edit and (edit.changes.source or edit.changes.build_options)
        ):
            raise
        Rebuilder(s).build_changed(call, edit)


class Rebuilder:
    def __init__(self, s: State) -> None:
        self._s = s
        self._headers: list[str] = []  # of the latest build, by their copies' numbers
        self._built: dict[tuple[object, ...], Program] = {}

    def program(self, launch: Call, changes: Changes) -> Program:
        kernel = self._s.builds.advance(launch.id).kernels[launch.args["kernel"]]
        program_id, built_by = kernel.program, kernel.made
        build = self._s.builds.build_of(program_id, built_by)
        key = program_id, build and build.id, changes.source, changes.build_options
        if key not in self._built:
            self._kernel, self._changes, self._is_changed = launch.kernel or "", changes, False
            try:
                made = self._again(program_id, built_by, is_whole=True)
            except RefusedError as refusal:
                what = changes.source.path if changes.source else f"the source of {launch.kernel}"
                log = with_users_places(refusal.detail, changes.source, self._headers)
                raise UnfitError(f"{what} does not build ({refusal}):\n{log}") from None
            if not self._is_changed:
                raise UnfitError(
                    f"the trace lacks the source of {launch.kernel}, so it cannot be built again; "
                    "record the program with --no-kernel-cache"
                )
            self._built[key] = self._s.objects[made]
        return self._built[key]

    def _again(self, program_id: int, before: int, *, is_whole: bool = False) -> int:
        """Makes it again under a new id. Of a linked one, the part with the kernel changes."""
        calls, new_id = calls_making(self._s.builds, program_id, before), next(spare_ids)
        source = source_in(calls[0])
        is_built = len(calls) > 1 and calls[-1].function in BUILDS
        if is_built and (is_whole or signature_in(source, self._kernel).line):
            calls = self._changed(calls, source, self._changes)
            self._is_changed |= bool(source or self._changes.source)
        elif program_id in self._s.edited_programs:
            calls = self._changed(calls, source, replace(self._changes, source=None))
        for call in calls:
            args: dict[str, Any] = {"program": new_id, "pfn_notify": 0}
            for name in ("input_programs", "input_headers"):
                if call.args.get(name):
                    args[name] = [self._again(part, call.id) for part in call.args[name]]
            again = replace(rewritten(call, **args), result=new_id)
            if call.function in CODES:
                programs.CREATORS[CODES[call.function].form](self._s, again)
            else:
                (programs.build if call.function in BUILDS else State.issue)(self._s, again)
        return new_id

    def build_changed(self, build: Call, edit: Editing) -> None:
        """Builds the replay's own program with the changes, since it fails without them."""
        program_id, changes = build.args["program"], edit.changes
        program: Program = self._s.objects[program_id]
        recorded = program.source or ""
        if changes.build_options and not any(signature_in(recorded, k).line for k in edit.kernels):
            changes = replace(changes, source=None)  # that is for another program
        calls = calls_making(self._s.builds, program_id, build.id + 1)
        maker, changed = self._changed(calls, recorded, changes)
        program.source, program.is_edited = source_in(maker), True
        programs.replace_source(self._s, program, program.source)
        self._s.edited_programs.add(program_id)
        programs.build(self._s, changed)
        how = f"call {build.id} builds here only with the changes, so all its kernels have them"
        self._s.findings.note(Adapted(how=how))

    def _changed(self, calls: list[Call], recorded: str, changes: Changes) -> list[Call]:
        maker, build, source = calls[0], calls[-1], changes.source
        if not (source or recorded):
            return calls
        options = _joined(build.args["options"] or "", changes.build_options)
        build = rewritten(build, options=options)
        if source:
            name = re.sub(r'["\\\r\n]', "_", str(source.path))
            recorded = f'#line 1 "{name}"\n{text_of(source)}\n'
            build.entry_notes = [self._includes(recorded, source.path.parent, build, changes)]
        self._headers = [file["path"] for file in (build.note("includes") or {}).get("files", ())]
        return [source_program(maker, recorded), build]

    def _includes(self, text: str, folder: Path, build: Call, changes: Changes) -> Note:
        """Files beside the source come first, then those of -I folders, then the trace's."""
        options = build.args["options"]
        then = self._s.run.trace.meta.get("directory", Path.cwd())  # a capsule has none
        for base, given in ((Path.cwd(), changes.build_options), (Path(then), options)):
            for found in _FOLDER.findall(given):
                options += ' -I "{}"'.format(base / found.replace('"', ""))
        embedded = "\n".join(build.args.get("header_include_names") or ())
        question = {"directory": str(folder), "options": options, "embedded": embedded}
        note = find_includes(question | {"source": text})
        if recorded := build.note("includes"):
            _fall_back(note, text, recorded)
        return note


def _joined(recorded: str, added: str) -> str:
    """A macro that is given again loses its recorded value."""
    again = set(_DEFINITION.findall(added))
    kept = _DEFINITION.sub(lambda found: "" if found[1] in again else found[0], recorded)
    return f"{kept} {added}".strip()


def _fall_back(note: Note, text: str, recorded: Note) -> None:
    shift = len(note["files"])

    def shifted(holder: Note) -> dict[str, dict[str, int]]:
        return {
            operand: {name: number + shift for name, number in names.items()}
            for operand, names in holder["includes"].items()
        }

    copies = [file | {"includes": shifted(file)} for file in recorded["files"]]
    known = {key: names for file in copies for key, names in file["includes"].items()}
    known |= shifted(recorded)
    for holder in (note, *note["files"]):
        for directive in directives_in(holder.get("text", text)):
            for key in (lookup.key for lookup in lookups_in(directive)):
                if key in known and not holder["includes"].get(key):
                    holder["includes"][key] = known[key]
    for key, files in shifted(recorded).items():
        if key.startswith(("-", "if ")) and not note["includes"].get(key):  # options, conditions
            note["includes"][key] = files
    note["files"] += copies
