"""`dump` speaks of directives, and knows which bytes moved."""

import re

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.analysis.omp.constructs import construct_of
from support import openmp
from support.commands import dump, offtrace, offtrace_json, record


def constructs(path):
    with Trace(path) as trace:
        return [construct for call in trace.calls() if (construct := construct_of(call))]


def line_of(name, text):
    lines = openmp.source_of(name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def test_a_launch_reads_as_its_directive(omp_trace):
    line = line_of("saxpy", "#pragma omp target")
    shown = offtrace("dump", omp_trace("saxpy"), "--function", "__tgt_target_kernel").stdout
    assert f"(target teams device(0) at saxpy.c:{line} in main; " in shown
    assert "; map(to: x[0:n]) 16.4 kB, sent;" in shown
    assert "; map(tofrom: y[0:n]) 16.4 kB, sent, received;" in shown
    assert f"[launch 0, main:{line}, " in shown


def test_json_has_the_construct_beside_the_arguments(omp_trace):
    [call] = dump(omp_trace("data_region"), "--function", "*_begin_mapper")
    construct = call["construct"]
    assert (construct["name"], construct["function"]) == ("target enter data", "main")
    assert construct["file"] == str(openmp.source_of("data_region"))
    assert [
        (each["clause"], each["size"], each["sent"], each["allocated"])
        for each in construct["maps"]
    ] == [("map(to: a)", 4096, 4096, 4096), ("map(alloc: b)", 4096, 0, 4096)]
    assert call["args"]["ArgSizes"] == [4096, 4096]


def test_only_the_first_map_sends_and_only_the_last_unmap_receives(omp_trace):
    found = constructs(omp_trace("reference_counts"))
    assert [f"{c.name}: {c.maps[0].text}" for c in found] == [
        "target enter data: map(to: a) 1.0 kB, sent",
        "target enter data: map(to: a) 1.0 kB, not moved",
        "target enter data: map(to: a) 1.0 kB, not moved",
        "target: map(tofrom: a) 1.0 kB, not moved",
        "target exit data: map(from: a) 1.0 kB, not moved",
        "target exit data: map(release: a) 1.0 kB",
        "target exit data: map(from: a) 1.0 kB, received",
    ]
    assert [c.maps[0].freed for c in found] == [False] * 6 + [True]


def test_only_bytes_that_move_are_stored(omp_trace):
    with Trace(omp_trace("reference_counts")) as trace:
        stored = [(note["note"], len(note["data"])) for note in trace.notes("input", "output")]
    assert stored == [("input", 1024), ("output", 1024)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map_always", "map(always, tofrom: a[0:N / 2]) 512 B, sent, received"),
        ("map_present", "from(present: a[16:16]) 64 B, received"),
        ("map_hold", "target data device(0)"),
        ("strided_update", "to(a[0:N / 2:2]) 512 B, sent"),
        ("struct_members", "map(from: s.out) 1.0 kB, received"),
        ("mapper", "map(tofrom: rows[0:ROWS]) 48 B, sent 2.4 kB, received 2.4 kB"),
        ("firstprivate", "firstprivate(large) 4.1 kB, sent"),
        ("use_device_ptr", "use_device_ptr(x)"),
        ("default_device", "target enter data device(1)"),
        (
            "allocatable",
            "in main; map(to: x) real(8) (-3:20), 192 B, sent 240 B; map(tofrom: grid) real",
        ),
        ("derived_type", "map(to: f%shift) 8 B, sent; map(tofrom: f%values) real(8) (200), 1.6 kB"),
        ("module_arrays", "target device(0) at module_arrays.f90:14 in grid::lift"),
        ("verdicts/host_fallback", "target on the host at host_fallback.c"),
    ],
)
def test_wording(omp_trace, name, text):
    assert text in "\n".join(construct.text for construct in constructs(omp_trace(name)))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("class_members", "(anonymous namespace)::Vector::scale"),
        ("lambda", "for_each<main::$_0>"),
        ("module_arrays", "grid::lift"),
    ],
)
def test_kernels_have_readable_names(omp_trace, name, function):
    with Trace(omp_trace(name)) as trace:
        [kernel] = trace.labels.values()
    assert re.fullmatch(rf"{re.escape(function)}:\d+", kernel)


@pytest.mark.parametrize(
    "name",
    ["overlapping_maps", "map_delete", "mapper_nested", "pointer_before_section"],
)
def test_moved_bytes_agree_with_the_runtimes_own_log(name, tmp_path):
    trace, env = tmp_path / "t.offtrace", openmp.ENVIRONMENT | {"LIBOMPTARGET_INFO": "32"}
    # With data, the log would also have the recorder's own reads of blocks that MPI might write.
    program = openmp.build(name, tmp_path)
    log = offtrace("record", "--calls-only", "-o", trace, "--", program, env=env).stderr

    def logged(way):
        sizes = map(int, re.findall(rf"Copying data from {way}.*Size=(\d+)", log))
        return sum(size for size in sizes if size != 8 or way != "host")  # 8: attaching a pointer

    maps = [each for construct in constructs(trace) for each in construct.maps]
    received = sum(each.received for each in maps)
    assert received == logged("device") > 0
    assert sum(each.sent for each in maps) == logged("host") + 16 * (name == "mapper_nested")


def test_without_debug_information_or_data_the_calls_still_read_well(tmp_path):
    program = openmp.build("saxpy", tmp_path, "-g0")
    trace = record(tmp_path / "t.offtrace", program, flags=["--calls-only"], env=openmp.ENVIRONMENT)
    [launch] = constructs(trace)
    assert launch.place == f"line {line_of('saxpy', '#pragma omp target')} in main"
    assert re.search(r"map\(tofrom: <0x\w+>\) 16.4 kB, sent, received", launch.text)
    assert offtrace_json("info", trace)["data_bytes"] == 0
