"""Runs offtrace as a user would."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from offtrace.tracer import OfftraceError
from offtrace.ui.cli import group

OFFTRACE = Path(sys.executable).with_name("offtrace")
PATIENCE_SECONDS = 240


def run(*words, env=None, **options):
    """`env` adds to the environment."""
    return subprocess.run(
        list(map(str, words)),
        env={**os.environ, **(env or {})},
        **{"capture_output": True, "text": True, "timeout": PATIENCE_SECONDS, **options},
    )


def offtrace(*words, expect=0, **options):
    """Fails the test unless the exit code is `expect`; None accepts any."""
    done = run(OFFTRACE, *words, **options)
    said = f"offtrace {' '.join(map(str, words))}\n{done.stdout}{done.stderr}"
    assert "Traceback" not in done.stderr, said
    assert "offtrace: unexpected error" not in done.stderr, said
    assert expect in (None, done.returncode), f"exit {done.returncode} from {said}"
    return done


def in_this_process(*words, expect=0, env=None, cwd="."):
    """As `offtrace`, without the start of a new Python. Gives standard output."""
    env = {name: str(value) for name, value in (env or {}).items()}
    with contextlib.chdir(cwd):
        done = CliRunner().invoke(group.offtrace, list(map(str, words)), env=env)
    if isinstance(done.exception, OfftraceError):
        status = done.exception.exit_code
    elif isinstance(done.exception, Exception):
        raise done.exception
    else:
        status = done.exit_code
    said = f"offtrace {' '.join(map(str, words))}\n{done.output}{done.exception or ''}"
    assert expect in (None, status), f"exit {status} from {said}"
    return done.stdout


def offtrace_json(command, *words, **options):
    return json.loads(in_this_process(command, "--json", *words, **options))


def dump(trace, *words):
    lines = in_this_process("dump", "--json", trace, *words).splitlines()
    return list(map(json.loads, lines))


def record(trace, *command, flags=(), **options):
    offtrace("record", "-o", trace, *flags, "--", *command, **options)
    return trace
