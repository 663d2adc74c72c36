"""Runs the worked examples of docs/debugging.md."""

import os
import re
from pathlib import Path

from support.commands import OFFTRACE, run

ROOT = Path(__file__).parents[2]


def test_the_worked_examples(tmp_path):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    page = (ROOT / "docs" / "debugging.md").read_text()
    sessions = "".join(re.findall(r"```console\n(.*?)```", page, re.DOTALL))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", sessions, re.MULTILINE)
    assert len(steps) == page.count("\n$ ") > 0
    env = {"PATH": f"{OFFTRACE.parent}:{os.environ['PATH']}"}
    for command, shown in steps:
        done = run("sh", "-c", command, cwd=tmp_path, env=env)
        said = done.stdout + done.stderr
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert re.search(f"^{pattern}$", said, re.MULTILINE), f"$ {command}\n{said}"
