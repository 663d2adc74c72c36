"""Points a source's #include lines at scratch copies of the files that the trace holds."""

import re
from pathlib import Path, PurePosixPath
from tempfile import mkdtemp
from typing import Any

from offtrace.replay.backends.opencl.driver import encoded
from offtrace.tracer.api.opencl.includes import DIRECTIVE
from offtrace.tracer.trace.call import Note

_INCLUDE_OPTION = re.compile(r"""(?:^|\s)-I\s*(?:"[^"]*"|\S)+""")


class Includes:
    """The copies are named by number, so no path in a trace says where anything is written."""

    def __init__(self, note: Note, scratch: Path, name: str = "") -> None:
        """With a `name` for their folder, they are found relative to `scratch`, which may move."""
        self._folder, self._name = scratch / name if name else Path(mkdtemp(dir=scratch)), name
        self._folder.mkdir(exist_ok=True)
        self._by_name = self._folder / "by-name"
        self._resolved = note["includes"]
        for number, file in enumerate(note["files"]):
            text = self._redirected(file["text"].removeprefix("\ufeff"), file["includes"])
            origin = re.sub(r'["\\\r\n]', "_", file["path"])
            self._copy(number).write_bytes(encoded(f'#line 1 "{origin}"\n{text}'))

    def source(self, text: str) -> str:
        return self._redirected(text, self._resolved)

    def options(self, recorded: str) -> str:
        """Call it after `source`. The recorded folders are dropped: they may have changed."""
        options = _INCLUDE_OPTION.sub("", recorded)
        options += f" -I {self._name}" * bool(self._name)
        by_name = Path(self._name or self._folder, self._by_name.name)
        return f"{options} -I {by_name}" if self._by_name.exists() else options

    def _spelled(self, number: Any) -> str:
        return self._copy(number).name if self._name else str(self._copy(number))

    def _copy(self, number: Any) -> Path:
        return self._folder / f"{int(number)}.h"

    def _redirected(self, text: str, resolved: dict[str, dict[str, int]]) -> str:
        def redirect(directive: re.Match[str]) -> str:
            files = resolved.get(directive[2].strip(), {})
            if len(set(files.values())) == 1:
                return f'{directive[1]} "{self._spelled(next(iter(files.values())))}"'
            for name, number in files.items():  # a macro decides which
                self._forward(PurePosixPath(name), number)
            return directive[0]

        return DIRECTIVE.sub(redirect, text)

    def _forward(self, name: PurePosixPath, number: int) -> None:
        if name.parts and not name.is_absolute() and ".." not in name.parts:
            (self._by_name / name).parent.mkdir(parents=True, exist_ok=True)
            (self._by_name / name).write_bytes(encoded(f'#include "{self._spelled(number)}"\n'))
