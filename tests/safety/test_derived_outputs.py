"""What is made from a trace replaces only an earlier output of its kind, and gives little away."""

import os
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from offtrace.tracer import OfftraceError, Trace
from offtrace.tracer.files import written_folder
from offtrace.tracer.trace.composer import composing
from offtrace.ui.cli.group import offtrace
from support.once import made_once

# As offtrace 0.1 stored them.
PRIVATE = {
    "command": ["/home/hush/saxpy", "hush.dat", "--token=hush"],
    "directory": "/home/hush",
    "host": "hush",
    "environment": {"GPU_CLOUD_API_KEY": "hush", "OMP_NUM_THREADS": "2"},
}


def run(line):
    done = CliRunner().invoke(offtrace, line.split(), catch_exceptions=False)
    if done.exit_code == 2:  # `replay` prints each trace's error itself
        raise OfftraceError(done.stderr)
    assert done.exit_code == 0, done.output


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture(autouse=True)
def _files(opencl_trace, tmp_path_factory, tmp_path, monkeypatch):
    """Two runs, and one output of each kind from the first."""

    def make(folder):
        monkeypatch.chdir(folder)
        for name, origin in (("run", 1), ("other", 2)):
            meta = PRIVATE | {"wall_origin_ns": origin}
            with Trace(opencl_trace("saxpy")) as trace, composing(name, trace, meta=meta) as new:
                new.extend(trace.steps())
        Path("notes").write_text("mine")
        run("extract run --launch 0 -o capsule")
        run("replay run --accept accepted --junit report")
        run("export run -o timeline")
        return folder

    shutil.copytree(made_once(tmp_path_factory, "outputs", make), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("export run -o other", "not a timeline"),
        ("export run -o link", "not a timeline"),
        ("export other run -o hard-link", "also used by this command"),
        ("extract run --launch 0 -o notes", "not a trace"),
        ("extract run --launch 0 -o other", "another run"),
        ("extract other --launch 0 -o capsule", "another run"),
        ("extract capsule --launch 0 -o run", "not a capsule"),
        ("replay run --accept run", "also used by this command"),
        ("replay run --accept notes", "not a trace"),
        ("replay run --accept other", "another run"),
        ("replay other --accept accepted", "another run"),
        ("replay accepted --accept run", "not an accepted copy"),
        ("replay capsule --accept accepted", "not an accepted copy"),
        ("replay run --junit other", "not a JUnit report"),
        ("replay run --junit new --accept ./new", "both name"),
        ("repro capsule -o .", "not empty"),
        ("unpack capsule -o notes", "cannot write"),
    ],
)
def test_refused(line, reason):
    os.link("run", "hard-link")
    os.symlink("notes", "link")
    before = contents()
    with pytest.raises(OfftraceError, match=reason):
        run(line)
    assert contents() == before


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("export other -o timeline", "timeline"),
        ("extract run --launch 0 -o capsule", "capsule"),
        ("replay run --accept accepted --junit report", "accepted report"),
        ("export run -o notes --force", "notes"),
        ("extract run --launch 0 -o other --force", "other"),
        ("replay run --accept run --junit notes --force", "run notes"),
    ],
)
def test_replaced(line, names):
    before = {name: os.stat(name).st_ino for name in names.split()}
    run(line)
    assert all(os.stat(name).st_ino != inode for name, inode in before.items())


def test_unpack_spares_an_edited_file_unless_forced():
    run("unpack capsule -o work")
    original = contents()
    first, *_, last = sorted(Path("work").iterdir())
    first.unlink()
    last.write_text("edited")
    with pytest.raises(OfftraceError, match=f"{last} exists with other contents"):
        run("unpack capsule -o work")
    assert (first.exists(), last.read_text()) == (False, "edited")
    run("unpack capsule -o work --force")
    assert contents() == original


def test_a_folder_that_fails_halfway_leaves_nothing():
    def fail():
        with written_folder("new/deeper") as draft:
            (draft / "first").write_text("written")
            (draft / "missing" / "second").write_text("not written")

    with pytest.raises(OfftraceError, match="cannot write new/deeper"):
        fail()
    assert not Path("new").exists()


def test_capsules_and_reproducers_carry_only_the_programs_name():
    with Trace("capsule") as capsule, Trace("accepted") as accepted:
        assert capsule.meta["command"] == ["saxpy"]
        assert capsule.meta["environment"] == {"OMP_NUM_THREADS": "2"}
        assert "hush" not in repr([capsule.meta, capsule.index.facts])
        assert accepted.meta["command"][1:] == ["hush.dat", "--token=***"]
    before = contents()
    run("repro run -o . --force")
    assert before.items() < contents().items()
    assert not [path for path in contents().keys() - before if b"hush" in path.read_bytes()]
