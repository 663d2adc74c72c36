"""The examples of docs/kernels.md give what it says."""

import os
import re
from pathlib import Path

from support.commands import OFFTRACE, run

ROOT = Path(__file__).parents[2]
BLOCKS = re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs/kernels.md").read_text(), re.M | re.S)


def test_the_examples_run_in_order(tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    env = {"PATH": f"{OFFTRACE.parent}:{os.environ['PATH']}"}
    assert len(BLOCKS) > 5
    for language, text in BLOCKS:
        if language != "console":
            (tmp_path / text.split()[1]).write_text(text)
            continue
        for command, *lines in (part.splitlines() for part in text.split("$ ")[1:]):
            done = run("sh", "-c", command, cwd=tmp_path, env=env)
            said = done.stdout + done.stderr
            assert done.returncode == ("mismatch: …" in lines), f"{command}\n{said}"
            for line in lines:
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert re.search(f"^{pattern}$", said, re.M), f"{line}\nis not in\n{said}"
