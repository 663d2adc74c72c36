"""Replays that must not match. The host plugin shares our address space, so luck is ruled out."""

import pytest

from offtrace.replay import replay
from offtrace.tracer.analysis.omp.items import kernel_args_of
from support import editing, openmp
from support.commands import offtrace, offtrace_json


def edited(path, folder, edit=lambda call: None, facts=None):
    return editing.edited(path, folder / "edited.offtrace", edit, facts)


def spoiling(role, size, change=lambda data: bytes(byte ^ 1 for byte in data)):
    def edit(call):
        for note in call.notes(role):
            if len(note["data"]) == size:
                note["data"] = change(bytes(note["data"]))

    return edit


def test_an_unedited_copy_matches(omp_trace, tmp_path):
    assert replay(edited(omp_trace("saxpy"), tmp_path)).status == "match"


@pytest.mark.parametrize(
    ("name", "size", "variable"),
    [
        ("reference_counts", 1024, "a"),
        ("mapper", 800, "rows[0:ROWS]"),
        ("firstprivate", 4096, "out"),
        ("stored_device_address", 1024, "out"),
        ("legacy_launch", 1024, "<0x"),
        ("memcpy_rect", 96, "the allocation of call"),
        ("allocatable", 192, "grid"),
    ],
)
def test_a_changed_input_is_found(omp_trace, tmp_path, name, size, variable):
    """Where the program had device addresses, a write that the trace lacks may be the cause."""
    report = replay(edited(omp_trace(name), tmp_path, spoiling("input", size)))
    has_addresses = name in ("stored_device_address", "memcpy_rect")
    assert report.status == ("incomplete" if has_addresses else "mismatch")
    assert [*report.mismatches, *report.skipped][0].fields["name"].startswith(variable)


def test_a_missing_launch_is_a_mismatch(omp_trace, tmp_path):
    trace = edited(
        omp_trace("reference_counts"), tmp_path, lambda c: c.launch is None and not c.depth
    )
    report = offtrace_json("replay", trace, expect=1)
    assert (report["launches"], len(report["mismatches"])) == (0, 1)


def test_a_copy_back_that_does_not_happen_is_no_match(omp_trace, tmp_path):
    """The host's bytes from before must not stand in for it."""

    def only_release(call):
        if call.function == "__tgt_target_data_end_mapper":
            call.args["ArgTypes"] = [0]

    assert replay(edited(omp_trace("default_device"), tmp_path, only_release)).status != "match"


def test_a_lost_block_is_named_even_if_no_calls_are_seen_to_overlap(omp_trace, tmp_path):
    """A whole call can fit between another's look at its blocks and that one's entry."""

    def without_enter(call):
        return call.function != "__tgt_target_data_begin_mapper" and not call.depth

    trace = edited(omp_trace("verdicts/exit_during_launch"), tmp_path, without_enter)
    assert "another thread unmapped" in replay(trace).skipped[0].reason


def test_cudas_parameters_are_not_guessed_in_any_version_of_the_arguments(omp_trace, tmp_path):
    def as_cuda(call):
        if fields := kernel_args_of(call):
            call.args["KernelArgs"] = [*(fields | {"Version": 0, "Flags": 2}).values()]

    report = replay(edited(omp_trace("saxpy"), tmp_path, as_cuda))
    assert (report.status, report.launches) == ("incomplete", 0)
    assert "its parameters are CUDA's" in report.skipped[0].reason


def test_a_tolerance_accepts_small_differences_and_no_others(omp_trace, tmp_path):
    def last_bit(data):
        return data[:-4] + bytes([data[-4] ^ 1]) + data[-3:]

    trace = edited(omp_trace("saxpy"), tmp_path, spoiling("output", 16384, last_bit))
    [mismatch] = replay(trace, rtol=1e-9).mismatches
    assert mismatch.message.startswith("y[0:n] differs at offset 16380: recorded 10238.5")
    assert "last written by launch 0 (main:" in mismatch.message
    assert replay(trace, rtol=1e-6).status == "match"
    assert replay(trace, rtol=1e-6, dtype="int32").status == "mismatch"


@pytest.mark.parametrize(
    ("name", "size", "unit"),
    [
        ("data_region", 4096, "int32 elements"),
        ("struct_members", 1024, "int32 elements"),
        ("struct_pointer", 3968, "float64 elements"),
        ("struct_pointer", 32, "bytes"),
        ("device_alloc", 4096, "int32 elements"),
        ("jacobi", 8192, "float64 elements"),
        ("derived_type", 1600, "float64 elements"),
    ],
)
def test_element_types_come_from_debug_information(omp_trace, tmp_path, name, size, unit):
    report = replay(edited(omp_trace(name), tmp_path, spoiling("output", size)))
    [finding] = *report.mismatches, *report.skipped
    assert f" {unit} differ" in finding.fields["detail"]


@pytest.mark.parametrize(
    ("name", "status", "launches", "words"),
    [
        ("unmapped_pointer", "incomplete", 0, "Likely cause: forgotten points to memory that is"),
        ("exit_during_launch", "incomplete", 1, "Likely cause: another thread unmapped <0x"),
        ("foreign_allocation", "incomplete", 1, "comes from no recorded call"),
        ("host_fallback", "incomplete", 0, "fell back to the host"),
        ("offload_disabled", "incomplete", 0, "fell back to the host"),
        ("task_in_kernel", "incomplete", 1, "ran one of the program's tasks"),
        ("unified_memory", "incomplete", 0, "host memory that the recorder did not find"),
        ("unrepeatable_kernel", "incomplete", 1, "ticks is non-deterministic"),
    ],
)
def test_the_cause_is_named(omp_trace, name, status, launches, words):
    report = replay(omp_trace(f"verdicts/{name}"))
    assert (report.status, report.launches) == (status, launches)
    assert words in str([*report.mismatches, *report.skipped])


def test_the_call_that_ends_the_program_ends_the_replay(tmp_path):
    trace = openmp.record_program("verdicts/not_present", tmp_path, expect=134)
    assert "map(present, tofrom: a) 1.0 kB) never returned" in offtrace("dump", trace).stdout
    done = offtrace("replay", trace, expect=1)
    assert "the crash came again" in done.stdout
    assert "not_present.c:8" in done.stderr


@pytest.mark.parametrize("name", ["unknown_layout", "unknown_arguments"])
def test_an_unknown_layout_is_refused(omp_trace, name):
    trace, known = omp_trace(f"verdicts/{name}"), "it knows those of LLVM 16 to 23, and Intel's"
    assert known in offtrace_json("info", trace)["warnings"][0]
    assert known in offtrace("replay", trace, expect=2).stderr


def test_a_missing_runtime_is_named_with_its_version(omp_trace, tmp_path):
    def elsewhere(fact):
        return fact | {"library": "/opt/lib/libomptarget.so.97.1"} if "library" in fact else fact

    said = offtrace(
        "replay", edited(omp_trace("saxpy"), tmp_path, facts=elsewhere), expect=2
    ).stderr
    assert "needs libomptarget.so.97.1 (LLVM 97)" in said
    assert "libomptarget.so.22.1" in said


def test_images_for_an_absent_device_are_refused(omp_trace, tmp_path):
    def for_another_machine(call):
        for note in call.notes("images"):
            image = bytes(note["images"][0])
            note.update(images=[image[:18] + b"\x15\0" + image[20:]], targets=["PowerPC"])

    trace = edited(omp_trace("saxpy"), tmp_path, for_another_machine)
    assert "has code for: PowerPC" in offtrace("replay", trace, expect=2).stderr


def test_another_device_can_be_chosen(omp_trace):
    report = offtrace_json("replay", omp_trace("default_device"), "--device", "x86_64-2")
    assert (report["status"], report["device"].count("x86_64-")) == ("match", 2)
    assert report["device"].startswith("x86_64-2")
    assert "no device '9'" in offtrace("replay", omp_trace("saxpy"), "--device=9", expect=2).stderr


def test_the_users_settings_do_not_turn_offloading_off(omp_trace):
    env = {"OMP_TARGET_OFFLOAD": "DISABLED", "OMP_DEFAULT_DEVICE": "4", "OMP_THREAD_LIMIT": "2"}
    report = offtrace_json("replay", omp_trace("saxpy"), env=env)
    assert (report["status"], report["launches"]) == ("match", 1)
    assert report["notes"] == ["OMP_THREAD_LIMIT is 2 here, and was 4 in the recording"]
