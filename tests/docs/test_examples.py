"""The manual's `console` examples give what it shows. A `…` there stands for any text.

In the same page, a block of code whose first line names a file in a comment is that file.
"""

import os
import re
from pathlib import Path

import pytest

from support.commands import OFFTRACE, run
from support.openmp import ENVIRONMENT

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks_of(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda page: page.name
)
def test_the_examples_run_in_order(page, tmp_path):
    (tmp_path / "samples").symlink_to(ROOT / "samples")
    env = {**ENVIRONMENT, "PATH": f"{OFFTRACE.parent}:{os.environ['PATH']}"}
    for language, text in blocks_of(page):
        if named := re.match(r"(?://|#) (\S+\.\w+)\n", text):
            (tmp_path / named[1]).write_text(text)
        for example in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:] * (language == "console"):
            command, *shown = example.splitlines()
            done = run("sh", "-c", command, cwd=tmp_path, env=env)
            said = done.stdout + done.stderr
            assert shown or done.returncode == 0, f"$ {command}\n{said}"
            for line in shown:
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert re.search(f"^{pattern}$", said, re.M), f"{line}\nis not in\n{said}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
