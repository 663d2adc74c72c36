"""A recorded program behaves as it does without offtrace, and its data stays its owner's."""

import os
import pty
import shlex
import signal
import socket
import stat
import sys

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.recorder import listening, procfs, service
from offtrace.tracer.trace.frames import PREAMBLE
from support.commands import OFFTRACE, offtrace, run
from support.running import in_rounds, started


def test_streams_descriptors_and_exit_status(trace):
    script = "cat; echo said >&2; echo extra >&7; exit 42"
    words = shlex.join([str(OFFTRACE), "record", "-o", str(trace), "--", "sh", "-c", script])
    done = run("sh", "-c", f"{words} 7>&1", input="in\n")
    assert (done.returncode, done.stdout) == (42, "in\nextra\n")
    said, closing = done.stderr.splitlines()
    assert said == "said"
    assert "no CUDA, OpenCL or OpenMP offload call was seen" in closing
    assert "linked statically" in closing


def test_the_exit_status_survives_a_caller_that_ignores_its_children(trace):
    words = (OFFTRACE, "record", "-o", trace, "grep", "-c", "^SigIgn.*10000$", "/proc/self/status")
    done = run("env", "--default-signal", "--ignore-signal=CHLD", *words, "/no/such/file")
    assert (done.returncode, done.stdout) == (2, "/proc/self/status:1\n")


def test_closed_streams_stay_closed_and_the_trace_is_whole(trace):
    script = "test ! -e /proc/self/fd/0 && test ! -e /proc/self/fd/2"
    words = shlex.join([str(OFFTRACE), "record", "-o", str(trace), "--", "sh", "-c", script])
    assert run("sh", "-c", f"{words} <&- >&- 2>&-").returncode == 0
    with Trace(trace) as opened:
        assert opened.index.ending == "exit"


def test_the_environment_and_signal_settings_are_inherited(trace):
    show = "grep -E '^Sig(Ign|Blk)' /proc/self/status; env | sort"
    command, env = ("nohup", "sh", "-c", show), {"LANG": "C", "LC_ALL": "", "ODD": "a=b\udcff"}
    options = {"env": env, "errors": "surrogateescape"}
    plain = run(*command, **options).stdout.splitlines()
    recorded = run("nohup", OFFTRACE, "record", "-o", trace, *command[1:], **options).stdout
    changed = {line.partition("=")[0] for line in set(recorded.splitlines()) ^ set(plain)}
    assert changed == {"LD_PRELOAD", "ASAN_OPTIONS", "OFFTRACE_GATE"}


def test_the_terminal_is_the_programs_and_ctrl_c_comes_once(opencl_program, trace):
    keyboard, terminal = pty.openpty()
    script = f"test -t 0 && : < /dev/tty && exec {opencl_program('jobs/signals')}"
    words = ("setsid", "--ctty", "--wait", OFFTRACE, "record", "-o", trace, "sh", "-c", script)
    with started(*words, stdin=terminal, start_new_session=False, process_group=None) as recorder:
        assert recorder.stdout.readline() == "0\n"
        os.write(keyboard, b"\x03")
        assert recorder.stdout.readline() == f"{signal.SIGINT.value}\n"
        recorder.send_signal(signal.SIGUSR2)
        assert recorder.stdout.read() == ""
        assert recorder.wait() == 0


def test_a_signal_comes_once_whether_sent_to_the_recorder_or_to_all(opencl_program, trace):
    with started(OFFTRACE, "record", "-o", trace, opencl_program("jobs/signals")) as recorder:
        assert recorder.stdout.readline() == "0\n"
        for send, number in [
            (os.kill, signal.SIGTERM), (os.killpg, signal.SIGUSR1), (os.kill, signal.SIGINT),
        ]:  # fmt: skip
            send(recorder.pid, number)
            assert recorder.stdout.readline() == f"{number.value}\n"
        recorder.send_signal(signal.SIGUSR2)
        assert recorder.stdout.read() == ""


def test_a_signal_at_the_very_start_reaches_the_program(trace):
    """The program sends it, so it comes while the recorder is still starting that."""
    script = "import os, signal; os.kill(os.getppid(), signal.SIGTERM); signal.pause()"
    offtrace("record", "-o", trace, sys.executable, "-S", "-c", script, expect=128 + signal.SIGTERM)
    with Trace(trace) as opened:
        assert opened.index.ending == "signal"


def test_the_closing_line_and_the_default_name(opencl_program, tmp_path):
    folder = tmp_path / "é and space"
    folder.mkdir()
    (folder / "my saxpy").symlink_to(opencl_program("saxpy"))
    (line,) = offtrace("record", "./my saxpy", cwd=folder).stderr.splitlines()
    with Trace(folder / "my saxpy.offtrace") as opened:
        assert line.startswith(f"offtrace: recorded {len(opened)} calls, 1 launch, ")
    assert line.endswith("kB; next: offtrace replay 'my saxpy.offtrace'")


@pytest.mark.parametrize(
    ("contents", "mode", "status", "message"),
    [
        (None, 0, 127, "program not found"),
        ("true", 0o600, 126, "Permission denied"),
        ("#!/no/such/shell\n", 0o700, 126, "its interpreter is missing"),
    ],
)
def test_a_program_that_cannot_start_leaves_the_old_trace(contents, mode, status, message, trace):
    trace.write_bytes(PREAMBLE)
    program = trace.with_name("program")
    if contents:
        program.write_text(contents)
        program.chmod(mode)
    (line,) = offtrace("record", "-o", trace, program, expect=status).stderr.splitlines()
    assert message in line
    assert trace.read_bytes() == PREAMBLE
    assert set(trace.parent.iterdir()) <= {trace, program}


@pytest.mark.parametrize("name", ["missing/run.offtrace", "."])
def test_an_unwritable_output_stops_before_the_program(name, tmp_path):
    done = offtrace("record", "-o", tmp_path / name, "echo", "ran", expect=125)
    assert done.stdout == ""
    assert done.stderr.count("\n") == 1
    assert "choose another place with -o" in done.stderr


def test_the_trace_and_the_rings_are_the_owners_alone(trace):
    trace.write_bytes(PREAMBLE)
    trace.chmod(0o666)
    words = ("record", "-o", trace, "sh", "-c", "echo round; read line; :")
    secrets = {"API_TOKEN": "hush", "POCL_DEBUG": "0"}
    with in_rounds(OFFTRACE, *words, env=secrets, umask=0) as job:
        links = [f"/proc/{job.pid}/fd/{name}" for name in os.listdir(f"/proc/{job.pid}/fd")]
        rings = {
            stat.S_IMODE(os.stat(link).st_mode)
            for link in links
            if os.path.exists(link) and "memfd:offtrace" in os.readlink(link)
        }
        job.finish()
    assert rings == {0o600}
    assert stat.S_IMODE(trace.stat().st_mode) == 0o600
    with Trace(trace) as opened:
        assert "POCL_DEBUG" in opened.meta["environment"]
        assert "API_TOKEN" not in opened.meta["environment"]


@pytest.mark.parametrize("asker", ["owner", "another user", "outside the family"])
def test_only_the_recorded_get_the_rings(asker, monkeypatch):
    if asker == "another user":
        monkeypatch.setattr(os, "geteuid", lambda: procfs.user_of(os.getpid()) + 1)
    listener, name = listening.listen()
    with listener, started("cat") as other, socket.socket(socket.AF_UNIX) as channel:
        family = other.pid if asker == "outside the family" else None
        answering = service.Service(listener, 0, family)
        channel.connect(f"\0{name}")
        try:
            channel.sendall(b"memory\0")
            channel.shutdown(socket.SHUT_WR)
            descriptors = socket.recv_fds(channel, 1, 1)[1]
        except ConnectionError:
            descriptors = []
        answering.stop()
    assert len(descriptors) == (asker == "owner")
