"""Signals and full disks end a command cleanly, and leave no half of an output."""

import os
import resource
import signal
from functools import partial
from pathlib import Path

import pytest

from offtrace.tracer import OfftraceError
from offtrace.tracer.files import scratch_folder, written_whole
from support.commands import OFFTRACE, offtrace, run
from support.editing import edited, flipping_output

STORED = Path(__file__).parents[1] / "fixtures" / "format-1"
CAPSULE = STORED / "opencl-capsule.offtrace"


@pytest.fixture
def as_a_worker_starts(tmp_path):
    """Gives the environment in which a worker's Python first runs this line."""

    def environment(line):
        (tmp_path / "site").mkdir()
        (tmp_path / "tmp").mkdir()
        (tmp_path / "site" / "sitecustomize.py").write_text(
            "import os, pathlib, signal, sys\n"
            f"if 'offtrace.replay.engine.worker' in sys.orig_argv: {line}\n"
        )
        return {"PYTHONPATH": str(tmp_path / "site"), "TMPDIR": str(tmp_path / "tmp")}

    return environment


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("os.kill(os.getpid(), 2); os.kill(os.getppid(), 2); signal.pause()", signal.SIGINT),
        ("os.kill(os.getppid(), 15); signal.pause()", signal.SIGTERM),
    ],
    ids=["ctrl-c", "sigterm"],
)
def test_a_signal_leaves_no_word_and_no_file(as_a_worker_starts, tmp_path, line, number):
    env = as_a_worker_starts(line)
    done = offtrace("repro", CAPSULE, "-o", tmp_path / "out", env=env, expect=-number)
    assert done.stdout + done.stderr == ""
    assert not (tmp_path / "out").exists()
    assert list((tmp_path / "tmp").iterdir()) == []


def test_help_dies_of_a_closed_pipe_as_the_commands_do():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "w") as pipe:
        done = run(OFFTRACE, "--help", capture_output=False, stdout=pipe)
    assert done.returncode == -signal.SIGPIPE


def test_a_full_disk_leaves_an_older_output_as_it_was(tmp_path):
    (tmp_path / "out").write_text("older")
    small = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (1000, 1000))
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    done = offtrace(
        "export", CAPSULE, "-o", "out", "--force", cwd=tmp_path, env=env, preexec_fn=small, expect=2
    )
    assert done.stderr == "offtrace: cannot write out: File too large; choose another place\n"
    assert [file.read_text() for file in tmp_path.iterdir()] == ["older"]


def test_a_worker_with_no_room_for_scratch_files_names_tmpdir(as_a_worker_starts, tmp_path):
    full = "pathlib.Path.write_bytes = open('/dev/full', 'wb', 0).write"
    env = as_a_worker_starts(f"{full}; import tempfile; tempfile.tempdir = '/'")
    wrong = edited(CAPSULE, tmp_path / "t", flipping_output(5))
    said = offtrace("replay", wrong, env=env, expect=2).stderr
    assert f"in {tmp_path / 'tmp'}: No space left on device; make room" in said


def test_so_does_the_command_itself():
    with scratch_folder() as folder:
        (folder / "draft").symlink_to("/dev/full")
        with pytest.raises(OfftraceError, match="TMPDIR"), written_whole(folder / "draft") as file:
            file.write(b"more")


@pytest.mark.parametrize("most", [8, 12])
def test_too_few_file_descriptors_are_named_and_leave_nothing_behind(most, tmp_path):
    limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (most, most))
    done = offtrace("replay", CAPSULE, env={"TMPDIR": str(tmp_path)}, preexec_fn=limit, expect=None)
    assert done.returncode == 0 or "raise `ulimit -n`" in done.stderr
    assert not list(tmp_path.iterdir())
