"""Drives the browser with keys, and reads its screen."""

import asyncio
import contextlib
import functools
import re
import time
from unittest import mock

from textual.events import Key
from textual.keys import _character_to_key

from offtrace.tracer import Trace
from offtrace.ui.tui import background
from offtrace.ui.tui.app import Browser
from offtrace.ui.tui.children import offtrace_json as in_a_child
from support.commands import PATIENCE_SECONDS, offtrace_json


def synchronous(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(test(*args, **kwargs))

    return run


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def selected(self):
        """The line under the cursor of the pane that has the focus."""
        pane = self.app.focused
        return " ".join(pane.line(pane.cursor).plain.split())

    @property
    def words(self):
        """The screen's text, whatever its layout."""
        return " ".join(self.screen.split())

    @property
    def readout(self):
        """The lines of the Data tab that give the values under the cursor."""
        pane = self.app.query_one("#contents")
        lines = [pane.render_line(y).text for y in range(pane.size.height)]
        first = next(y for y, line in enumerate(lines) if y > 1 and re.match(r" [(\[]\d", line))
        return " ".join(re.sub(r"(element \d|M undims).*", "", "\n".join(lines[first:])).split())

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self.app.failure:
                raise self.app.failure
            assert time.monotonic() < deadline, self.screen
            await asyncio.sleep(0.02)

    async def sees(self, text):
        await self.until(lambda: text in self.words)

    async def taken_in(self):
        """The keys so far have been acted on."""
        done = asyncio.Event()
        self.app.call_later(done.set)
        await self.until(done.is_set)

    async def settle(self):
        await self.taken_in()
        workers = self.app.workers
        await self.until(lambda: all(w.is_finished or w.group == "analysis" for w in workers))
        drawn = asyncio.Event()
        self.app.screen.call_after_refresh(drawn.set)
        await self.until(drawn.is_set)
        await self.pilot.pause(0)

    def type_ahead(self, keys):
        for key in keys:
            event = Key(_character_to_key(key), key) if len(key) == 1 else Key(key, None)
            self.app.post_message(event)

    async def press(self, *keys):
        for key in keys:
            self.type_ahead([key])
            await self.settle()

    async def answer(self, key, text):
        """Opens a prompt, and types in it as fast as a paste."""
        self.type_ahead(key + text)
        await self.press("enter")

    async def choose(self, text):
        """Moves down to the line that holds the text, and presses Enter."""
        for _ in range(60):
            if text in self.selected:
                return await self.press("enter")
            await self.press("j")
        raise AssertionError(f"no line with {text}:\n{self.screen}")

    async def click(self, text, **options):
        y, line = next((y, s.text) for y, s in enumerate(self.strips) if text in s.text)
        await self.pilot.click(offset=(line.index(text), y), **options)
        await self.settle()


@contextlib.asynccontextmanager
async def browsing(path, size=(100, 30), other=None, children=(), **options):
    """Only the commands in `children` get a process of their own, which costs a second."""

    async def run(command, *words):
        if command in children:
            return await in_a_child(command, *words)
        return offtrace_json(command, *words, expect=None)

    with (
        Trace(path) as trace,
        Trace(other) if other else contextlib.nullcontext() as second,
        mock.patch.object(background, "offtrace_json", run),
    ):
        browser = Browser(trace, other=second, **options)
        async with browser.run_test(size=size) as pilot:
            user, session = User(pilot), browser.session
            await user.until(lambda: session.index and session.flow)
            await user.until(lambda: session.findings != "Checking…")
            await user.settle()
            yield user
        if browser.failure:
            raise browser.failure
