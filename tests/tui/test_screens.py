"""After a change, run pytest with --snapshot-update and read what changed."""

from pathlib import Path

import pytest

from offtrace.tracer.analysis.filters import term
from offtrace.tracer.trace.composer import composing
from offtrace.ui.tui.links import Link
from support.browser import browsing, synchronous
from support.scenes import scene
from support.traces import TABLE

SCREENS = {
    "overview": "1", "calls": "2]", "kernels": "3", "objects": "4", "timeline": "5",
    "unrecorded": "6", "picture": "..", "hex": "m", "numbers": "m", "keys": "?",
}  # fmt: skip


@pytest.mark.parametrize("size", [(80, 24), (200, 40)], ids=["80x24", "200x40"])
@synchronous
async def test_the_main_screens(filter_trace, snapshot, size, monkeypatch):
    monkeypatch.chdir(filter_trace.parent)  # advice names the file
    async with browsing(Path(filter_trace.name), size) as user:
        for name, keys in SCREENS.items():
            await user.press(*keys)
            assert user.screen == snapshot(name=name)


@synchronous
async def test_a_long_legend_and_a_long_command_are_shown_whole(tmp_path):
    names, command = (
        [f"a_long_kernel_name_{n}" for n in range(5)],
        ["./filter", *["word"] * 90, "end"],
    )
    with scene(tmp_path / "t", command=command) as s:
        for name in names:
            s.launch(s.kernel(s.program(), name), runs=10**7)
        s.finish()
    async with browsing(tmp_path / "t", (160, 40)) as user:
        assert " end" in user.screen
        await user.pilot.resize_terminal(80, 24)
        await user.press("5")
        assert all(f"■ {name}" in user.screen for name in names)


def _contrast(style):
    def light(colour):
        parts = [(part / 255) ** 2.2 for part in colour.get_truecolor()]
        return 0.2126 * parts[0] + 0.7152 * parts[1] + 0.0722 * parts[2] + 0.05

    darker, lighter = sorted((light(style.color), light(style.bgcolor)))
    return lighter / darker


@synchronous
async def test_text_stands_out_in_light_and_in_dark(filter_trace):
    async with browsing(filter_trace, dark=False) as user:
        backgrounds = []
        for _ in range(2):
            for tab in "12356":
                await user.press(tab)
                words = [s for strip in user.strips for s in strip if any(map(str.isalnum, s.text))]
                assert min(_contrast(segment.style) for segment in words) > 3
            backgrounds.append(words[-1].style.bgcolor.get_truecolor().red)
            await user.press("L")
        assert backgrounds[0] > 200 > 50 > backgrounds[1]


@synchronous
async def test_markup_and_escape_codes_show_as_text(tmp_path):
    name, shown = "[b]k[/]\x1b[2J", "[b]k[/]\\x1b[2J"
    with scene(tmp_path / "[i]t", command=[name]) as s:
        kernel = s.kernel(s.program(f"// {name}\n", log=f"log {name}", options=name), name)
        s.launch(kernel, runs=10**7)
        s.finish()
        s.call("clSetKernelArg", -49, kernel=kernel)
    async with browsing(tmp_path / "[i]t", (160, 40)) as user:
        for tab, times in {"1": 3, "2": 3, "3": 4, "4": 1, "5": 2}.items():
            await user.press(tab)
            assert user.screen.count(shown) >= times, user.screen
            assert "\x1b" not in user.screen
            assert "[i]t" in user.screen
        await user.press("2")
        await user.answer("/", "[/nothing]")
        await user.sees("Not found: [/nothing]")
        user.app.follow(Link("object", name))
        await user.sees("No recorded call made")
        assert "\x1b" not in user.screen
        user.app.follow(Link("filter", term("kernel", name)))
        await user.press("f")
        assert "\x1b" not in user.screen


@synchronous
async def test_no_key_fails_on_a_trace_without_calls_in_a_tiny_terminal(tmp_path):
    with composing(tmp_path / "t", TABLE):
        pass
    async with browsing(tmp_path / "t", (20, 6)) as user:
        for key in "123456":
            user.type_ahead(key + "jG]}ec+mtx.!v@sKUo")
            await user.press("enter", "escape")
        await user.pilot.resize_terminal(80, 24)
        await user.press("2")
        assert "No call has been recorded" in user.screen
