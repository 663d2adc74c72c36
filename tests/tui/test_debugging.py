"""The browser as a debugger, on samples/sunset.c, whose pixel (30, 13) is wrong."""

import re

import numpy as np
import pytest

from offtrace.replay.engine.settings import Tolerance
from offtrace.tracer.analysis.contents import Values
from offtrace.tracer.analysis.details import Layout
from offtrace.tracer.model.pausing import finished
from offtrace.ui.tui.pair import Pair, Side
from offtrace.ui.tui.pictures import Viewport, picture_of
from support import openmp
from support.browser import browsing, synchronous
from support.commands import record
from support.once import made_once
from support.opencl import compile_c

GUILTY_LINE = "light[HERE] += (float4)(0.9f, 0.7f, 0.3f, 0) * pown(sin(r) / r, 2);"


@pytest.fixture(scope="module")
def sunsets(tmp_path_factory):
    def make(home):
        sunset = compile_c(home / "sunset", "-g", openmp.SAMPLES / "sunset.c", "-lOpenCL", "-lm")
        record(home / "wrong", sunset)
        record(home / "fixed", sunset, "-DFIXED", flags=["--keep-outputs"])
        return home

    return made_once(tmp_path_factory, "sunsets", make)


@synchronous
async def test_from_the_wrong_pixel_to_the_guilty_launch_and_its_line(sunsets):
    async with browsing(sunsets / "wrong", (80, 24)) as user:
        await user.choose("Result")
        user.type_ahead(["shift+right"] * 4 + ["shift+down"] * 2 + [*"hhkkk"])
        await user.press("enter")
        assert user.readout == "(30, 13) received 0 0 0 255"
        assert "runs the code in it" in user.screen
        assert not user.app.session.inspector
        await user.press("y")
        assert user.selected == "28 launch 3 develop image#1 unwritten → (0, 0, 0, 255)"
        await user.press("enter", ",")
        assert "Launch 3 develop · frame buffer#3" in user.screen
        assert "(30, 13) after nan nan nan nan" in user.readout
        await user.press("enter")  # it does not ask again
        assert "copy from buffer#2" in user.selected
        await user.press("k", "enter")
        assert "Launch 1 glow · light buffer#2" in user.screen
        assert re.search(r"\(30, 13\) before 0\.465.* after nan", user.readout)
        await user.press("s")
        assert user.selected == f"▶15 {GUILTY_LINE}"
        await user.press("tab")
        assert user.selected.startswith("▶101 check(clEnqueueNDRangeKernel(queue, glow,")

        await user.press("escape", "]", "]")
        assert "Launch 3 develop · buffer#2" in user.screen  # which that launch is not given
        assert "after · unchanged" in user.screen
        await user.press("[", "[", "[")
        assert "Launch 0 soften · out buffer#2" in user.screen
        assert "(30, 13) before · · · · after 0.4656" in user.readout


@synchronous
async def test_findings_lead_to_their_element_and_source(sunsets):
    async with browsing(sunsets / "wrong", (160, 48), may_run=True) as user:
        assert re.search(r"sunset.c:\d+ in main .* ├ sunset.c:\d+ in render", user.words)
        await user.press("F")
        assert "Launch 1 glow · light buffer#2" in user.screen
        assert "(30, 13) before 0.46" in user.readout
        await user.press("S")
        for width in (50, 160):  # the rows above it wrap anew
            assert user.selected.startswith("! nan call 25")
            await user.pilot.resize_terminal(width, 48)
            await user.settle()
        await user.choose("source sunset.c:101")
        assert GUILTY_LINE in user.selected
        await user.press("escape")
        await user.answer("f", "launch site:sunset.c:101")
        assert "1 of 41" in user.screen
        assert " glow " in user.selected


@synchronous
async def test_an_edit_comes_back_with_its_verdict_time_and_outputs(sunsets, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EDITOR", "sed -i 's/#ifdef FIXED/#if 1/'")
    async with browsing(sunsets / "wrong", (160, 40), may_run=True) as user:
        await user.answer(":", "launch 1")
        await user.press("K")
        assert re.search(r"glow.cl: mismatch; launch 1 takes .*s, and .*s unchanged", user.words)
        assert re.search(r"\(30, 13\) unchanged nan .* edited 1\.36", user.readout)
        await user.answer(":", "29")
        assert re.search(r"unchanged 0 0 0 255 edited 255 255 17\d 255", user.readout)
        await user.press("U")
        assert "edited" not in user.screen
    assert "#if 1" in (tmp_path / "glow.cl").read_text()


@synchronous
async def test_two_runs_open_at_their_first_difference(sunsets):
    async with browsing(sunsets / "fixed", (100, 30), other=sunsets / "wrong") as user:
        await user.press("n")
        await user.until(lambda: user.app.session.pairs)
        assert "≠ differs" in user.selected
        assert "clEnqueueReadImage" in user.selected
        await user.press("k", "enter")  # --keep-outputs needs no replay
        assert "48×32 RGBA uint8" in user.words  # noqa: RUF001
        assert not user.app.session.inspector
        await user.press("7", "D", "y")
        assert user.selected == "25 launch 1 glow ✗ first difference 25 launch 1 glow"
        await user.press("enter")
        assert re.search(r"\(30, 13\) A 1\.36.* B nan", user.readout)


@synchronous
async def test_an_openmp_variable_at_each_launch(tmp_path_factory):
    async with browsing(openmp.shared_trace(tmp_path_factory, "data_region")) as user:
        await user.answer(":", "launch 0")
        await user.press("6", "enter", "y")
        await user.answer(":", "b")
        await user.answer("@", "5")
        assert user.readout == "[5] before unwritten after 15"
        await user.press("]", "s")
        assert user.selected.endswith("b[i] += a[i];")
        await user.press("escape")
        assert user.readout == "[5] before 15 after 22"


def test_one_wrong_pixel_shows_in_a_picture_that_is_scaled_down():
    pixels = np.full((720, 1280), 100, np.uint8)
    pixels[:, 700:], pixels[333, 555] = 200, 255
    side = Side("", Values(pixels.ravel(), "uint8"))
    view = Viewport(1280, 720, 80, 45)
    dots = picture_of(Pair([side]), side, Layout("uint8", 1280), view, marked=False)
    assert np.argwhere(dots == 0xFFFFFF).tolist() == [[333 // 16, 555 // 16]]
    assert 0x646464 < dots[0, 700 // 16] < 0xC8C8C8  # an edge is only averaged


def test_versions_count_as_the_same_only_if_all_of_them_was_compared():
    def is_same(a, b):
        pair = Pair([Side("A", Values(a, "uint8")), Side("B", Values(b, "uint8"))], True)
        assert not pair.is_same
        finished(pair.examine(Tolerance()))
        return pair.is_same

    assert is_same(b"abc", b"abc")
    assert not any(is_same(b"abc", other) for other in (b"abd", b"ab", b"abcd"))
