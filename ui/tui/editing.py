"""Edits a kernel in the user's editor, and replays the trace with it."""

import contextlib
import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

from offtrace.replay.backends.shared.changes import Changes, SourceFile
from offtrace.tracer.analysis.details import Source
from offtrace.tracer.api.omp import OMP
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.ui.tui.acting import Acting
from offtrace.ui.tui.background import unused_name
from offtrace.ui.tui.children import shell
from offtrace.ui.tui.data import Data
from offtrace.ui.tui.dialogs import Prompt, text_sheet
from offtrace.ui.tui.links import Focus, Link
from offtrace.ui.tui.problems import of_replay
from offtrace.ui.tui.session import Edited, Session
from offtrace.ui.tui.source_sheet import launch_for

_RUNS = 10  # of each version, for its time
_TAKE_A_LINE = ("vi", "vim", "nvim", "nano", "emacs", "micro", "kak", "joe")
_COMPILED_WITH_PROGRAM = {function.name for function in OMP.functions}


class Editing(Acting):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._copies: dict[str, Path] = {}  # of sources from the trace, by their title
        self._build_command = "make"

    def action_edit(self) -> None:
        session = self.session
        call = session.trace.call(self.view.subject) if len(session.trace) else None
        if not (launch := call and launch_for(session, call)) or not session.index:
            self._tell("Select a launch first: ] goes to the next one.")
            return
        source = session.index.details(launch).source(launch)
        if not source or not source.text:
            self._tell(
                f"The source of {launch.kernel} is neither in the trace nor on this machine."
            )
            return
        self.ask_to_run(lambda: self._act("edit", lambda: self._edit(launch, source)))

    async def _edit(self, launch: Call, source: Source) -> None:
        path = source.path or self._copy_of(source, launch)
        self._run_editor(path, source.line)
        if launch.function not in _COMPILED_WITH_PROGRAM:
            await self._try(launch, path, path)
            return
        meta = self.session.trace.meta
        folder = Path(meta.get("directory", ""))
        program = folder / next(iter(meta.get("command", ())), "")

        def build(command: str) -> None:
            self._build_command = command
            self._act("edit", lambda: self._build(launch, path, command, folder, program))

        hint = f"OpenMP's kernels are compiled with the program. This command runs in {folder}."
        self.push_screen(Prompt("Build with", hint, build, self._build_command))

    async def _build(
        self, launch: Call, path: Path, command: str, folder: Path, program: Path
    ) -> None:
        with self._background.doing("building", shown=True):
            status, log = await shell(command, folder)
        if status:
            self.push_screen(text_sheet(f"The build ended with status {status}", log))
        elif program.is_file():
            await self._try(launch, path, program)
        else:

            def use(name: str) -> None:
                self._act("edit", lambda: self._try(launch, path, Path(name).expanduser()))

            self.push_screen(Prompt("Built file", "the program or library with the kernel", use))

    def _copy_of(self, source: Source, launch: Call) -> Path:
        """It is in the working directory, so that the edits outlive the browser."""
        path = self._copies.get(source.title)
        if not path or not path.exists():
            path = Path(unused_name(launch.kernel or "kernel", ".cl"))
            try:
                with path.open("x", encoding="utf-8", errors="surrogateescape", newline="") as file:
                    file.write(source.text)
            except OSError as error:
                raise OfftraceError(f"cannot write {path}: {error.strerror}") from None
            self._copies[source.title] = path
        return path

    def _run_editor(self, path: Path, line: int) -> None:
        editor = os.environ.get("EDITOR") or os.environ.get("VISUAL") or "vi"
        at_line = [f"+{line}"] * (line > 0 and Path(editor.partition(" ")[0]).name in _TAKE_A_LINE)
        with contextlib.nullcontext() if self.is_headless else self.suspend():
            command = f"{editor} {shlex.join([*at_line, str(path.absolute())])}"
            status = subprocess.run(command, shell=True, check=False).returncode
        if status:
            raise OfftraceError(f"`{editor}` ended with status {status}; name an editor in $EDITOR")

    async def _try(self, launch: Call, path: Path, code: Path) -> None:
        from offtrace.replay.tools.edit.editor import Editor
        from offtrace.replay.tools.history.inspector import Inspector

        session, kernel = self.session, launch.kernel or ""
        flags = f"--source={code}", f"--kernel={kernel}", f"--repeat={_RUNS}"
        try:
            report = await self._background.report("replaying the edit", "replay", *flags)
        except OfftraceError as error:
            self.push_screen(
                text_sheet(f"{path.name} cannot be used; K edits it again", str(error))
            )
            return
        outcome = session.add(of_replay("Edit", report))
        outcome.notes.append(f"the edited source is in {path}")
        editor = Editor(frozenset({kernel}), Changes(source=SourceFile.read(code)))
        options = replace(session.options, probes=(editor,))
        session.drop_edit()
        session.edit = Edited(path, Inspector(await session.whole_flow(), options))
        first = next((each.focus for each in outcome.problems if each.focus), None)
        data = self._view_of(Data)
        here = data.here(launch.id) if self.view is data else Focus(launch.id)
        self.follow(Link("memory", first or here._replace(seek="difference")))
        self._tell(
            f"{path.name}: {outcome.status}; {outcome.summary}. U drops the edit.",
            bad=outcome.role == "error",
        )

    def action_drop_edit(self) -> None:
        if edit := self.session.edit:
            self.session.drop_edit()
            self.session.outcomes.pop("Edit", None)
            self.session.gather_remarks()
            self._changed()
            self._tell(f"The recorded kernel is shown again. The edit stays in {edit.path}.")
