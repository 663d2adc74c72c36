import struct

import numpy as np
import pytest

from support import openmp
from support.browser import browsing, synchronous
from support.scenes import CONTEXT, scene


@synchronous
async def test_moves_as_less_and_vim_do_and_goes_to_calls_launches_and_errors(filter_trace):
    async with browsing(filter_trace) as user:
        for keys, call in [
            ("2", 0), ("jj", 2), (["up"], 1), ("G", 35), ("g", 0), ("d", 7), ("]", 13), ("]", 15),
            ("[", 13), ("e", 22), ("e", 28), ("E", 22),
        ]:  # fmt: skip
            await user.press(*keys)
            assert f"Call {call}" in user.screen, keys
        assert "duplicate-transfer: clEnqueueWriteBuffer sends buffer#1" in user.screen
        await user.answer(":", "launch 3")
        assert "Call 20 · launch 3" in user.screen
        await user.answer(":", "99")
        assert "the trace has 36 calls" in user.screen
        await user.press("escape", "backspace")
        assert user.selected.startswith("! 22")


@synchronous
async def test_search_goes_on_and_round(filter_trace):
    async with browsing(filter_trace) as user:
        await user.press("2")
        await user.answer("/", "READBUF")
        found = [user.selected.split()[0]]
        for key in "nnnN":
            await user.press(key)
            found.append(user.selected.split()[0])
        assert found == ["16", "21", "26", "16", "26"]


@synchronous
async def test_filters_and_drops_the_filter(filter_trace):
    async with browsing(filter_trace) as user:
        await user.answer("f", "launch kernel:bl*")
        assert "3 of 36" in user.screen
        await user.press("G")
        assert "Call 23 · launch 4" in user.screen
        await user.answer("f", "nonesuch")
        assert "no function or kernel is named nonesuch" in user.screen
        await user.press("escape", "e")
        assert "Calls · 36" in user.screen  # the error is no launch
        assert "CL_INVALID_ARG_INDEX" in user.selected


@synchronous
async def test_enter_on_a_handle_goes_to_the_object_and_back(filter_trace):
    async with browsing(filter_trace) as user:
        await user.press("2", "]", "enter")
        await user.choose("out buffer#2")
        assert user.selected.startswith("buffer#2 4.1 kB 7 → 30")
        await user.press("tab", "z", "g")
        roles = [line.split()[3:5] for line in user.screen.splitlines() if "Enqueue" in line]
        assert roles == 3 * [
            ["writes", "clEnqueueNDRangeKernel"],
            ["writes", "clEnqueueNDRangeKernel"],
            ["reads", "clEnqueueReadBuffer"],
        ]
        await user.choose("reads")
        assert user.selected.startswith("16 ")
        await user.press("backspace", "backspace")
        assert "Call 13 · launch 0" in user.screen
        assert user.selected.startswith("out buffer#2")


@synchronous
async def test_a_launch_shows_its_arguments_as_they_stood_its_source_and_log(filter_trace):
    async with browsing(filter_trace, (160, 40)) as user:
        await user.click("scale")
        for factor in ("0.5", "1.5", "2.5"):
            assert ["factor", factor, "float"] in [s.split()[1:4] for s in user.screen.splitlines()]
            await user.press("]", "]")
        assert "▶ 7  kernel void scale(" in user.screen
        await user.click("kernel void blur")
        await user.press("g")
        assert "warning: unused variable 'edge'" in user.screen


@synchronous
async def test_the_timeline_zooms_pans_and_selects(filter_trace):
    async with browsing(filter_trace) as user:
        await user.click("5 Timeline")
        await user.click("▏blur")
        assert "Call 13 · launch 0" in user.screen
        await user.press("c")
        assert "201.0 µs across" in user.screen
        await user.press("+")
        assert "100.5 µs across" in user.screen
        await user.press("G")
        assert "▼" not in user.screen
        await user.press("j")  # the view comes back to the selected call
        assert "▼" in user.screen
        await user.press("enter")
        assert user.selected.startswith("14 ")


@synchronous
async def test_data_as_numbers_and_as_a_picture(filter_trace):
    async with browsing(filter_trace) as user:
        await user.press("2", "G", "6")
        facts = [line.split()[-2:] for line in user.screen.splitlines()]
        assert "Call 26 clEnqueueReadBuffer · received buffer#2" in user.screen
        assert all(fact in facts for fact in (["NaN", "1"], ["max", "93"], ["zeros", "32"]))
        pixels = [[s.style for s in strip for c in s.text if c == "▀"] for strip in user.strips]
        pixels = [row for row in pixels if row]
        assert (len(pixels), len(pixels[1])) == (16, 32)  # the launches are 32 by 32
        assert pixels[10][3].color.get_truecolor() == (255, 0, 200)
        assert pixels[1][0].color.get_truecolor().green < pixels[1][31].color.get_truecolor().green
        await user.press("!", "+", "l")
        assert "(4, 20) received 12.0 element 644 · zoom 200%" in user.words
        await user.press("m", "m")
        assert user.selected.startswith("20 3 6 nan 12")
        await user.answer(":", "(31, 0)")
        assert "(31, 0) received 93.0" in user.words
        await user.answer("@", "32,0")
        assert "has 32×32 pixels" in user.screen  # noqa: RUF001
        await user.press("escape")
        await user.answer("w", "64")
        await user.answer(":", "21")
        assert "Call 21 clEnqueueReadBuffer" in user.screen
        assert "64×16 float32" in user.screen  # noqa: RUF001
        await user.press(".", "t")
        assert "Call 22 clEnqueueWriteBuffer" in user.screen
        assert "float64" in user.screen


@synchronous
async def test_kernels_launches_and_filters_go_by_device_time(filter_trace):
    async with browsing(filter_trace) as user:
        await user.press("3", "tab", "o")
        assert user.selected.startswith("#4 call 23 140.0 µs")
        await user.press("j")
        assert user.selected.startswith("#2 ")
        await user.answer("f", "launch >110us")  # each took 1 µs to enqueue
        assert "2 of 36" in user.screen
        assert "ran 120.0 µs" in user.selected


@synchronous
async def test_ffmpegs_frames_and_launches(ffmpeg_trace):
    async with browsing(ffmpeg_trace, (80, 24)) as user:
        await user.press("3")
        assert "by launches" in user.screen
        await user.answer(":", "launch 6")
        call = user.app.session.call
        await user.press("6")
        assert "Launch 6 unsharp_local" in user.screen
        assert "This launch's memory is not recorded" in user.screen
        assert (user.app.session.call, user.app.session.inspector) == (call, None)
        await user.answer("f", "readimage")
        await user.press("6")
        assert "received · 320×240 uint8" in user.screen  # noqa: RUF001
        assert user.screen.count("▀") > 700


@synchronous
async def test_inner_calls_are_hidden_where_they_are_the_most(tmp_path_factory):
    async with browsing(openmp.shared_trace(tmp_path_factory, "mapper"), (160, 44)) as user:
        await user.choose("Trace")
        assert "__tgt_push_mapper" not in user.screen
        await user.press("i")
        assert "└ __tgt_push_mapper" in user.screen


@synchronous
async def test_openmp_shows_the_line_and_what_is_mapped(tmp_path_factory):
    async with browsing(openmp.shared_trace(tmp_path_factory, "data_region"), (160, 44)) as user:
        await user.choose("Trace")
        await user.press("]", "]", "tab", "z")
        lines = [" ".join(line.strip("│ ").split()) for line in user.screen.splitlines()]
        assert any(line.startswith("34 #pragma omp target teams") for line in lines)
        mapped = lines[lines.index("On the device now") + 1 :][:3]
        assert mapped == ["a 4.1 kB device 0", "b 4.1 kB device 0", ""]
        await user.choose("b 4.1 kB device 0")
        assert "reads target update device(0) at data_region.c:26" in user.screen


@pytest.fixture(scope="module")
def long_trace(tmp_path_factory):
    """Three blocks, with an argument that is set only in the first."""
    with scene(path := tmp_path_factory.mktemp("long") / "t") as s:
        kernel = s.kernel(s.program(), "scale")
        s.set(kernel, 0, s.buffer(3 << 20))
        for step in range(36_000):
            s.set(kernel, 1, struct.pack("f", step))
        clone = s.make("clCloneKernel", source_kernel=kernel, kernel_name="scale")
        s.set(kernel, 1, struct.pack("f", -1))
        s.launch(clone)
        s.read(
            s.make("clCreateBuffer", context=CONTEXT, size=3 << 20),
            np.arange(3 << 18, dtype="i4").tobytes(),
        )
        s.finish()
    return path


@synchronous
async def test_a_trace_of_several_blocks(long_trace):
    async with browsing(long_trace) as user:
        await user.answer("f", "function:clSetKernelArg")
        assert "36,002 of 36,015" in user.screen
        await user.press("G", "]")
        words = [line.split()[:2] for line in user.screen.splitlines()]
        assert ["data", "buffer#1"] in words
        assert ["factor", "35999.0"] in words
        await user.press("6", ".", "G")
        assert user.selected.endswith("786430 786431")
        assert ["max", "786431"] in [line.split()[-2:] for line in user.screen.splitlines()]
