"""Background work: indexing, checking, following a growing file, replay and extract."""

import asyncio
import contextlib
import itertools
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path

from offtrace.tracer.analysis.findings import Finding
from offtrace.tracer.analysis.index import BrowserIndex
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.trace.call import Call
from offtrace.ui.tui.children import offtrace, offtrace_json
from offtrace.ui.tui.session import Session

LOOK_SECONDS = 0.4
_STILL_SECONDS = 5  # a trace that has not grown for this long counts as finished
_REST = 4  # wait this many times the last indexing's duration before the next


class Background:
    def __init__(
        self, session: Session, report: Callable[[str, str], None], changed: Callable[[], None]
    ) -> None:
        self._session, self._report, self._changed = session, report, changed
        self._file = str(session.trace.path)
        self._grown_at = math.inf if session.growing else -math.inf

    @contextlib.contextmanager
    def _doing(self, text: str, *, shown: bool = False) -> Iterator[None]:
        self._report(text, f"{text}…" * (shown or not self._session.growing))
        try:
            yield
        finally:
            self._report(text, "")

    async def analyse(self) -> None:
        await asyncio.gather(self._keep_up(self._build_index), self._keep_up(self._check))

    async def _build_index(self) -> None:
        session = self._session
        index = BrowserIndex(session.trace)
        with self._doing("reading"):
            await session.run(index.run(), urgent=False)
        session.index = index
        self._changed()

    async def _check(self) -> None:
        session = self._session
        try:
            with self._doing("checking"):
                report = await offtrace_json("check", self._file)
            session.findings = [Finding(**finding) for finding in report["findings"]]
            session.unchecked = report["unchecked"]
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
        self._report("live", "● live" * session.growing)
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

    async def replay(self) -> None:
        with self._doing("replaying", shown=True):
            self._session.replay = await offtrace_json("replay", self._file)
        self._session.gather_remarks()

    async def extract(self, launch: int, path: Path) -> str:
        with self._doing("extracting", shown=True):
            words = "--launch", str(launch), f"--output={path}", "--", self._file
            return (await offtrace("extract", *words))[1]


def capsule_name(call: Call) -> str:
    """An unused file name that is safe for any kernel name."""
    stem = re.sub(r"\W+", "-", call.kernel or "launch", flags=re.ASCII).strip("-")[:60]
    names = (f"{stem}-{call.launch}{f'.{n}' * (n > 1)}.offtrace" for n in itertools.count(1))
    return next(name for name in names if not Path(name).exists())
