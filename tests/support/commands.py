"""Runs offtrace as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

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


def offtrace_json(command, *words, **options):
    return json.loads(offtrace(command, "--json", *words, **options).stdout)


def dump(trace, *words):
    lines = offtrace("dump", "--json", trace, *words).stdout.splitlines()
    return list(map(json.loads, lines))


def record(trace, *command, flags=(), **options):
    offtrace("record", "-o", trace, *flags, "--", *command, **options)
    return trace
