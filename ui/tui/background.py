"""Background work: indexing, checking, following a growing file, and other commands."""

import asyncio
import contextlib
import itertools
import math
import os
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from offtrace.replay.tools.history.flow import Flow
from offtrace.tracer.analysis.findings import Finding
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.errors import OfftraceError
from offtrace.ui.tui.children import offtrace, offtrace_json
from offtrace.ui.tui.session import Session, in_thread

LOOK_SECONDS = 0.4
_STILL_SECONDS = 5  # a trace that has not grown for this long counts as finished
_LONG_TRACE = 1_000_000  # calls
_REST = 4  # wait this many times the last indexing's duration before the next


class Background:
    def __init__(self, session: Session, changed: Callable[[], None]) -> None:
        self._session, self._changed = session, changed
        self._file = _argument(session.trace.path)
        self._device = [f"--device={device}"] if (device := session.options.device) else []
        self._grown_at = math.inf if session.growing else -math.inf

    @contextlib.contextmanager
    def doing(self, text: str, *, shown: bool = False) -> Iterator[None]:
        self._session.report(text, f"{text}…" * (shown or not self._session.growing))
        try:
            yield
        finally:
            self._session.report(text, "")

    async def analyse(self) -> None:
        work = [self._keep_up(self._build_index), self._keep_up(self._check), self._follow_flow()]
        if other := self._session.other:
            second = Background(other, self._changed)
            work += [self._align(other), second._build_index(), second._follow_flow()]
        await asyncio.gather(*work)
        await self._prepare_replays()

    async def _prepare_replays(self) -> None:
        """While the user reads the first screen, so that the first replay starts at once."""

        def prepare() -> None:
            import offtrace.replay.tools.history.inspector  # noqa: F401
            from offtrace.replay.tools.history.kept_replay import warm_up

            warm_up()

        await asyncio.sleep(LOOK_SECONDS)
        session = self._session
        if session.trace.index.launches and not (
            session.inspector or session.trace.meta.get("calls_only")
        ):
            with contextlib.suppress(OfftraceError, OSError):  # a replay will say what is wrong
                await in_thread(prepare)

    async def _follow_flow(self) -> None:
        """After the index; of a long trace, only once the Data tab needs it."""
        session = self._session

        async def advance() -> None:
            flow = session.flow if session.flow and not session.flow.lacks_calls else None
            await session.run((flow := flow or Flow(session.trace)).run(), urgent=False)
            if flow is not session.flow:
                session.drop_replays()
            session.flow = flow
            self._changed()

        await session.needs_flow.wait()
        await self._keep_up(advance)

    async def _align(self, other: Session) -> None:
        from offtrace.replay.tools.diff.side_by_side import side_by_side

        session = self._session
        with self.doing("aligning"):
            session.pairs = await in_thread(
                partial(side_by_side, session.trace.path, other.trace.path)
            )
        session.partners = {a.call: b.call for a, b, _ in session.pairs if a and b}
        self._changed()

    async def _build_index(self) -> None:
        session = self._session
        index = BrowserIndex(session.trace)
        with self.doing("reading"):
            await session.run(index.run(), urgent=False)
        session.index = index
        if index.calls <= _LONG_TRACE:
            session.needs_flow.set()
        self._say_how_far()
        self._changed()

    async def _check(self) -> None:
        session, calls = self._session, len(self._session.trace)
        try:
            with self.doing("checking"):
                report = await offtrace_json("check", self._file)
            session.findings = [Finding(**finding) for finding in report["findings"]]
            session.unchecked, session.checked_calls = report["unchecked"], calls
        except OfftraceError as error:
            session.findings = f"could not check: {error}"
        session.gather_remarks()
        self._changed()

    def look_for_more(self) -> bool:
        """Whether the file has grown or ended."""
        session, trace = self._session, self._session.trace
        before = len(trace.index.blocks), trace.index.ending, session.growing
        trace.refresh()
        if len(trace.index.blocks) > before[0]:
            self._grown_at = max(self._grown_at, time.monotonic())
        is_fresh = time.monotonic() - self._grown_at < _STILL_SECONDS
        session.growing = trace.truncated and is_fresh
        self._say_how_far()
        session.report("live", "● live" * session.growing)
        return before != (len(trace.index.blocks), trace.index.ending, session.growing)

    async def _keep_up(self, analyse: Callable[[], Awaitable[None]]) -> None:
        """Indexes a finished trace once, and a growing one whenever it has grown."""
        trace, analysed = self._session.trace, None
        while not analysed or analysed[1] == "truncated":
            began, state = time.monotonic(), (len(trace.index.blocks), trace.index.ending)
            if state != analysed:
                await analyse()
                analysed = state
            due = time.monotonic() + _REST * (time.monotonic() - began) + LOOK_SECONDS
            while trace.truncated and time.monotonic() < due:
                await asyncio.sleep(LOOK_SECONDS)

    def _say_how_far(self) -> None:
        """The calls of a growing trace are listed at once, and added up later."""
        session = self._session
        behind = len(session.trace) - (session.index.calls if session.index else 0)
        is_shown = behind and (session.index or session.growing)
        session.report("behind", f"totals {counted(behind, 'call')} behind" if is_shown else "")

    async def report(self, doing: str, command: str, *flags: str) -> dict[str, Any]:
        with self.doing(doing, shown=True):
            return await offtrace_json(command, *flags, *self._device, self._file)

    async def compare(self) -> dict[str, Any]:
        assert self._session.other
        with self.doing("comparing", shown=True):
            files = self._file, _argument(self._session.other.trace.path)
            return await offtrace_json("diff", *self._device, *files)

    async def extract(self, launch: int, path: Path) -> str:
        with self.doing("extracting", shown=True):
            words = "--launch", str(launch), f"--output={path}", *self._device, self._file
            return (await offtrace("extract", *words))[1]


def _argument(path: Path) -> str:
    """`--` would not do: to `sanitize`, it begins a program."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def unused_name(kernel: str, ending: str, number: str = "") -> str:
    """A file name that is safe for any kernel name."""
    stem = re.sub(r"\W+", "-", kernel, flags=re.ASCII).strip("-")[:60] or "kernel"
    names = (f"{stem}{number}{f'.{n}' * (n > 1)}{ending}" for n in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))
