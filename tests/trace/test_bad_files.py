"""Cut, changed and malformed files. OFFTRACE_FUZZ=N makes the fuzzing N times as long."""

import os
import random
import struct
import sys
import zlib

import pytest
import xxhash
import zstandard
from click.testing import CliRunner

from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.trace import composer, frames, limits
from offtrace.tracer.trace.call import ENTERS, RETURNS
from offtrace.tracer.trace.packing import pack
from offtrace.tracer.trace.verification import verify
from offtrace.ui.cli.group import offtrace as commands
from support import openmp
from support.commands import OFFTRACE, offtrace, run
from support.malformed import change_record, compact_copy, mutated, rewritten
from support.plain_reader import frames_of
from support.traces import TABLE, contents, finish, launch_loop

ROUNDS = 40 * int(os.environ.get("OFFTRACE_FUZZ", "1"))
OUTPUT = {"note": "output", "address": 64, "shape": [5000, 1, 5000, 1, 5000], "data": b"ab" * 2500}


def several_blocks(folder, calls, records):
    """With a blob, a call that outlasts its block and one that never returns."""
    long = finish(tid=3, duration_ns=5, return_notes=[OUTPUT])
    with pytest.MonkeyPatch.context() as patch:
        with composer.composing(folder / "full", TABLE) as new:
            new.add(ENTERS, long)
            for call in (finish(tid=4, duration_ns=None), *calls):
                new.add_call(call)
            new.add(RETURNS, long)
        patch.setattr(composer, "_BLOCK_RECORDS", records)
        return compact_copy(folder / "full", folder / "compact").read_bytes()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return several_blocks(
        tmp_path_factory.mktemp("small"), [finish(kernel="k", synthetic=False)] * 2, 4
    )


@pytest.fixture
def saved(tmp_path):
    def save(file):
        (tmp_path / "bad.offtrace").write_bytes(file)
        return tmp_path / "bad.offtrace"

    return save


def everything_in(path):
    with Trace(path) as trace:
        return contents(list(trace.calls())), trace.index.ending


def test_a_file_cut_at_any_byte_opens_up_to_the_cut(small, saved):
    whole, ending = everything_in(saved(small))
    assert (len(whole), ending) == (4, "exit")
    counts = []
    for size in range(1, len(small)):
        calls, ending = everything_in(saved(small[:size]))
        assert ending == "truncated"
        assert calls[1:2] == whole[1 : min(2, len(calls))]
        assert all(call in whole or call["duration_ns"] is None for call in calls)
        counts.append(len(calls))
    assert counts == sorted(counts)
    assert set(counts) == {0, 3, 4}


def test_a_cut_after_data_that_looks_like_an_ending_is_a_cut(small, saved):
    tail_like = b"".join(frames.encode(frames.DATA, small[-32:] + b"more", compressed=False))
    index = next(offset for offset, kind, _ in frames_of(small) if kind == frames.INDEX)
    assert everything_in(saved(small[:index] + tail_like[:-4]))[1] == "truncated"


def test_any_changed_byte_is_found(small, saved):
    for at in range(len(small)):
        changed = small[:at] + bytes([small[at] ^ 1 << at % 8]) + small[at + 1 :]
        with pytest.raises(OfftraceError, match="is damaged"):
            everything_in(saved(changed))


@pytest.mark.parametrize("command", ["info", "dump", "stats", "check", "replay"])
def test_commands_name_damage_and_go_on_after_a_cut(opencl_trace, saved, command):
    file = opencl_trace("saxpy").read_bytes()
    block = max(offset for offset, kind, _ in frames_of(file) if kind == frames.BLOCK)
    done = offtrace(command, saved(file[: block + 30] + b"????" + file[block + 34 :]), expect=2)
    assert f"is damaged: the frame at byte {block} fails its checksum" in done.stderr
    assert done.stderr.count("\n") == 1
    done = offtrace(command, saved(file[:-1]), expect=3 if command == "replay" else 0)
    assert "truncated" in done.stdout + done.stderr


def test_a_newer_format_says_to_upgrade(small, saved):
    newer = saved(frames.MAGIC + struct.pack("<I", 3) + small[16:])
    assert "has format 3" in (said := offtrace("info", newer, expect=2).stderr)
    assert "upgrade offtrace" in said


def test_unknown_frames_keys_and_notes_are_passed_over(small, saved):
    def add(kind, plain):
        plain["later"] = [1]
        if kind == frames.BLOCK and plain["blobs"]:
            change_record(plain, plain["records"] - 1, lambda p: p + pack({"note": "later"}))

    file = rewritten(small, add)[:-32] + b"".join(frames.encode(b"NEXT", b"anything"))
    assert len(everything_in(saved(file))[0]) == 4


def claimed(kind, stored, plain_size):
    fields = struct.pack("<4sIIQ", kind, len(stored), plain_size, xxhash.xxh3_64_intdigest(stored))
    return fields + struct.pack("<I", zlib.crc32(fields)) + stored


def zeros(size):
    stream = zstandard.ZstdCompressor(level=1).compressobj(size)
    return b"".join(stream.compress(bytes(1 << 20)) for _ in range(size >> 20)) + stream.flush()


def with_payload(packed):
    def change(kind, plain):
        if kind == frames.BLOCK:
            change_record(plain, 0, lambda _: packed)

    return lambda file: rewritten(file, change)


def deep_type(kind, plain):
    if kind == frames.META:
        function = plain["table"]["functions"][0]
        for _ in range(limits.NESTING + 1):
            function["result"] = {"kind": "pointer", "item": function["result"]}


MANY = limits.VALUES + 1
LONG_LIST = b"\xdd" + (1 << 20).to_bytes(4)
EXCESSES = {
    "size": (lambda f: f[:-32] + claimed(b"CALL", zeros(1 << 29), 1 << 29), "limit of 268,435,456"),
    "hidden size": (lambda f: f[:-32] + claimed(b"CALL", zeros(1 << 29), 99), "decompressed"),
    "values": (with_payload(b"\xdd" + MANY.to_bytes(4) + b"\x90" * MANY), "8,388,608 values"),
    "claimed lengths": (with_payload(LONG_LIST * 900 + bytes(1 << 20)), "not well-formed"),
    "nesting": (with_payload(b"\x91" * 5000 + b"\0"), "not well-formed"),
    "nested type": (lambda f: rewritten(f, deep_type), "wrong type"),
    "records": (
        lambda f: rewritten(f, lambda _, plain: plain.update(records=1 << 40)),
        "wrong type",
    ),
}
PEAK_MEMORY = """
import resource, subprocess, sys
code = subprocess.run(sys.argv[1:]).returncode
print(code, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)
"""


@pytest.mark.parametrize("name", EXCESSES)
def test_what_passes_a_limit_is_refused_cheaply(small, saved, name):
    make, said = EXCESSES[name]
    done = run(sys.executable, "-c", PEAK_MEMORY, OFFTRACE, "dump", saved(make(small)))
    code, megabytes = map(int, done.stdout.split())
    assert (code, done.stderr.count("\n")) == (2, 1)
    assert said in done.stderr
    assert megabytes < 200


def test_the_writer_keeps_within_the_limits(tmp_path, monkeypatch):
    calls = [finish(tid=n % 3, return_notes=[OUTPUT] * (n % 7 == 0)) for n in range(300)]

    def written(name):
        with composer.composing(tmp_path / name, TABLE) as new:
            for call in calls:
                new.add_call(call)
        return tmp_path / name

    roomy = written("roomy")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "VALUES", 100)
        tight = written("tight")
    assert everything_in(tight) == everything_in(roomy)
    with Trace(tight) as trace:
        verify(trace)
        assert len(trace.index.blocks) > 10
        assert trace.index.data_bytes == 43 * 5000
    assert b"blocks" not in next(
        b for _, k, b in frames_of(tight.read_bytes()) if k == frames.INDEX
    )


def test_verify_finds_totals_that_are_not_true(small, saved):
    path = saved(rewritten(small, lambda _, plain: plain.update(data_bytes=7)))
    assert "totals that are not true" in offtrace("info", "--verify", path, expect=2).stderr


def test_a_label_with_no_fact_names_no_kernel(small, saved):
    path = saved(rewritten(small, lambda _, plain: plain.get("facts", []).clear()))
    assert [call["kernel"] for call in everything_in(path)[0]] == [None] * 4
    assert "clFinish" in offtrace("stats", path).stdout


@pytest.fixture(params=["loop", "images", "include_option", "openmp"])
def seed_file(request, tmp_path, tmp_path_factory, opencl_trace):
    if request.param == "loop":
        return several_blocks(tmp_path, launch_loop(70), 400)
    if request.param == "openmp":
        recorded = openmp.shared_trace(tmp_path_factory, "mapper")
    else:
        recorded = opencl_trace(request.param)
    return compact_copy(recorded, tmp_path / "compact").read_bytes()


def test_malformed_contents_are_refused_or_harmless(seed_file, saved):
    outcomes = set()
    for seed in range(ROUNDS):
        path = str(saved(mutated(seed_file, random.Random(seed))))
        refused = []
        for words in (["info", "--verify"], ["info"], ["dump"], ["dump", "--json"]):
            result = CliRunner().invoke(commands, [*words, path])
            if result.exception and not isinstance(result.exception, OfftraceError):
                raise AssertionError(f"seed {seed}, {words}") from result.exception
            assert result.stdout.replace("\n", "").isprintable(), seed
            refused.append(bool(result.exception))
        assert refused[0] or not any(refused), f"seed {seed} passed verification"
        outcomes.add(refused[0])
    assert outcomes == {False, True}
