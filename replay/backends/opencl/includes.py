"""Points a source's includes at scratch copies of the files that the trace holds."""

import os
import re
from pathlib import Path

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.tracer.api.opencl.includes import (
    FOLDER_OPTIONS,
    HAS_INCLUDE,
    INCLUDES,
    OPTION,
    Lookup,
    Resolved,
    lookups_in,
)
from offtrace.tracer.api.opencl.preprocessor import NEWLINE, Directive, directives_in
from offtrace.tracer.trace.call import Call, Note

# Deep enough that names which begin with ".." stay inside the scratch folder.
_BY_NAME = Path("by-name", *"_" * 8)


def included_by(build: Call) -> Note | None:
    note = build.note("includes")
    return note if note and note["includes"] else None


def lacking_header(build: Call, source: str, log: str) -> str | None:
    """A file that the source includes and the trace lacks, if the compiler's log names it."""
    note = build.note("includes") or {"includes": {}, "files": []}
    for holder in ({**note, "text": source}, *note["files"]):
        for directive in directives_in(holder["text"]):
            for lookup in lookups_in(directive) if directive.name in INCLUDES else ():
                name = lookup.operand.strip('"<>')
                if not holder["includes"].get(lookup.key) and name in log:
                    return name
    return None


class IncludedFiles:
    """The copies are named by number, so no path in a trace says where anything is written."""

    def __init__(self, note: Note, folder: Path, *, relative: bool = False) -> None:
        """With `relative`, the copies are named from the parent of `folder`, which may move."""
        self._folder, self._spelled = folder, Path(folder.name) if relative else folder
        self._relative, self._resolved = relative, note["includes"]
        self.uses_names = False  # a macro chooses among several files, so they keep their names
        self._absolute = {
            name: number
            for holder in (note, *note["files"])
            for files in holder["includes"].values()
            for name, number in files.items()
            if name.startswith("/")
        }
        folder.mkdir(exist_ok=True)
        for number, file in enumerate(note["files"]):
            text = self._redirected(file["text"].removeprefix("\ufeff"), file["includes"])
            origin = re.sub(r'["\\\r\n]', "_", file["path"])
            (folder / f"{number}.h").write_bytes(encoded(f'#line 1 "{origin}"\n{text}'))

    def source(self, text: str) -> str:
        return self._redirected(text, self._resolved)

    def options(self, recorded: str) -> str:
        """Call it after `source`. The recorded folders are dropped: they may have changed."""

        def redirect(option: re.Match[str]) -> str:
            for number in self._resolved.get(f"{option[1]} {option[2]}", {}).values():
                return f" {option[1]} {self._spelled / f'{int(number)}.h'}"
            return "" if option[1] in FOLDER_OPTIONS else self._without_absolute(option[0])

        options = OPTION.sub(redirect, recorded) + f" -I {self._spelled}" * self._relative
        return options + f" -I {self._spelled / _BY_NAME}" * self.uses_names

    def _name(self, number: int) -> str:
        """By which an #include finds the copy."""
        return f"{int(number)}.h" if self._relative else str(self._folder / f"{int(number)}.h")

    def _redirected(self, text: str, resolved: Resolved) -> str:
        parts: list[str] = []
        done = 0
        for directive in directives_in(text):
            if (line := self._rewritten(directive, resolved)) != directive[:2]:
                lines = len(NEWLINE.findall(text, directive.start, directive.end))
                parts += text[done : directive.start], "#{} {}".format(*line), "\n" * lines
                done = directive.end
        return "".join([*parts, text[done:]])

    def _rewritten(self, directive: Directive, resolved: Resolved) -> tuple[str, str]:
        if directive.name in INCLUDES:
            [lookup] = lookups_in(directive)
            files = resolved.get(lookup.key, {})
            if len(set(files.values())) == 1:
                name = "import" if directive.name == "import" else "include"
                return name, f'"{self._name(next(iter(files.values())))}"'
            self._keep_names(files)
            return directive.name, directive.body

        def answer(test: re.Match[str]) -> str:
            files = resolved.get(Lookup(test[2], bool(test[1])).key)
            return test[0] if files is None else str(int(bool(files)))

        self._keep_names(resolved.get(f"if {directive.body}", {}))
        body = HAS_INCLUDE.sub(answer, directive.body)
        return directive.name, self._without_absolute(body) if directive.name == "define" else body

    def _without_absolute(self, definition: str) -> str:
        for name, number in self._absolute.items():
            spelled = rf"""(?<=["<]){re.escape(name)}(?=\\?[">])"""
            definition = re.sub(spelled, self._name(number).replace("\\", r"\\"), definition)
        return definition

    def _keep_names(self, files: dict[str, int]) -> None:
        for name, number in files.items():
            path = Path(os.path.normpath(self._folder / _BY_NAME / name))
            if path.parent.is_relative_to(self._folder / _BY_NAME.parts[0]):
                self.uses_names = True
                for folder in (self._folder / _BY_NAME, path.parent):
                    folder.mkdir(parents=True, exist_ok=True)
                (self._folder / _BY_NAME / ".keep").touch()  # an empty folder is easily lost
                path.write_bytes(encoded(f'#include "{self._name(number)}"\n'))
