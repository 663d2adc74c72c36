"""A replay has the files that a kernel included, however the source names them."""

import shutil

import pytest

from offtrace.replay import replay
from offtrace.tracer.api.opencl.includes import find_includes
from support.commands import offtrace, offtrace_json, run
from support.editing import edited
from support.opencl import OCLGRIND

FILES = {
    "here.h": "#define V 1",
    "a/v.h": "#define V 2",
    "b/v.h": "#define V 3",
    "a/next.h": "#if __has_include_next(<next.h>)\n#include_next <next.h>\n#endif\n#define V W + 1",
    "b/next.h": "#if !__has_include_next(<next.h>)\n#define W 3\n#endif",
    "a/angle.h": "#include <v.h>",
    "a/saved é.h": '\ufeff#include \\\r\n "../b/v.h" // it\'s\r\n',
    "a/template.h": "#include PART",
    "a/first.h": '#define PART "../b/five.h"\n#include "template.h"\n#undef PART',
    "a/second.h": '#define PART "../b/six.h"\n#include "template.h"',
    "b/five.h": "#define FIVE 5",
    "b/six.h": "#define V FIVE + 1",
    "a/twice.h": "#ifndef AGAIN\n#define AGAIN\n#include __FILE__\n#else\n#define V 7\n#endif",
    "a/once.h": "#pragma once\nenum { V = 8 };",
}
STRINGIFY = "#define S(...) #__VA_ARGS__\n#define X(x) S(x)\n"
# The start of a source, its build options, and the value that they give V.
CASES = [
    ('/* two\nlines */ # /**/ include /* "no.h" */ "v.h"', "-I a", 2),
    ('#\\\ninclude\\\r\n"v.h"\r\n#if __LINE__ != 4\n#error\n#endif', "-Ib", 3),
    ('\ufeff%:include "saved é.h"', "-I a", 3),
    (
        '#if __has_include("here.h") && !__has_include("later.h") && __has_include(<v.h>)\n'
        '#include "here.h"\n#endif',
        "-I a",
        1,
    ),
    ('#define HAS(x) __has_include(x)\n#if HAS("v.h")\n#define V 9\n#endif', "-I b", 9),
    ("#include <next.h>", "-I a -I b", 4),
    ('#include "a/angle.h"', "-I b", 3),
    ('#include "first.h"\n#include "second.h"', "-I a", 6),
    (f"{STRINGIFY}#ifndef D\n#define D a\n#endif\n#include X(D/v.h)", "-DD=b", 3),
    ('#if 0\n#define H "{home}/a/v.h"\n#else\n#define H "{home}/b/v.h"\n#endif\n#include H', "", 3),
    ('#include "twice.h"', "-I {home}/a", 7),
    ('#import "once.h"\n#include "a/once.h"', "-I a", 8),
]


def write_files(home, change=str):
    for name, text in FILES.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(f"{change(text)}\n".encode())


def record_cases(program, home, cases, env=None):
    """Afterwards every file is wrong, and one that was missing exists."""
    write_files(home)
    words = [word.replace("{home}", str(home)) for case in cases for word in case[:2]]
    trace = home.with_name("includes.offtrace")
    printed = offtrace("record", "-o", trace, "--", program, *words, cwd=home, env=env).stdout
    assert list(map(int, printed.split())) == [value for *_, value in cases]
    write_files(home, lambda _: "#error changed since the recording")
    (home / "later.h").touch()
    return trace


def test_every_spelling_replays_and_reproduces(opencl_program, tmp_path):
    home, on_oclgrind = tmp_path / "home", {"OCL_ICD_VENDORS": OCLGRIND}
    trace = record_cases(opencl_program("verdicts/includes"), home, CASES, on_oclgrind)
    report = offtrace_json("replay", trace, cwd=home, env=on_oclgrind)
    assert (report["status"], report["checks"]) == ("match", len(CASES))
    offtrace("repro", trace, "-o", tmp_path / "repro", env=on_oclgrind)
    shutil.rmtree(home)
    done = run("make", "-s", "-C", tmp_path / "repro", "run", env=on_oclgrind)
    assert f"PASS: {len(CASES)} of {len(CASES)}" in done.stdout, done.stdout


def test_a_header_that_the_trace_lacks_is_not_blamed_on_the_device(opencl_trace, tmp_path):
    def lose_files(call):
        call.entry_notes = [note for note in call.entry_notes if note["note"] != "includes"]

    report = replay(edited(opencl_trace("include_option"), tmp_path / "t", lose_files))
    assert report.status == "incomplete"
    assert "the trace lacks outer.h" in report.skipped[0].reason


@pytest.mark.parametrize(
    ("platform", "options", "found"),
    [
        ("Portable Computing Language", "-I a", "v.h"),
        ("Oclgrind", "-I a", "a/v.h"),
        ("Oclgrind", "-isystem a -I b", "b/v.h"),
        ("Oclgrind", '-iquote a -idirafter "b"', "b/v.h"),
    ],
)
def test_folders_are_searched_in_the_drivers_order(platform, options, found, tmp_path):
    write_files(tmp_path)
    (tmp_path / "v.h").touch()
    question = {"source": "#include <v.h>", "embedded": "", "directory": str(tmp_path)}
    note = find_includes(question | {"platform": platform, "options": options})
    assert [file["path"] for file in note["files"]] == [str(tmp_path.resolve() / found)]
