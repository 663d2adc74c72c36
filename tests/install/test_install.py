"""Builds the sdist, the wheel from it, and uses that as someone with no compiler would."""

import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from support.commands import run

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
VIEW = """
import asyncio, sys
from offtrace.tracer import Trace
from offtrace.ui.tui.app import Browser

async def view(browser):
    async with browser.run_test() as pilot:
        await pilot.pause()
        assert "Overview" in browser.export_screenshot()
    assert not browser.failure

asyncio.run(view(Browser(Trace(sys.argv[1]))))
"""


def succeeds(*words, **options):
    done = run(*words, timeout=900, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture
def checkout(tmp_path):
    left_out = shutil.ignore_patterns(".*", "build", "built", "tests", "*.egg-info", "__pycache__")
    return shutil.copytree(ROOT, tmp_path / "checkout", ignore=left_out)


def test_the_wheel_records_replays_views_and_is_whole(checkout, tmp_path, opencl_program):
    succeeds(sys.executable, "-m", "build", "-o", tmp_path, checkout, env={"CFLAGS": "-O0"})
    (wheel,) = tmp_path.glob("offtrace-*-py3-none-linux_x86_64.whl")
    wanted = {
        f"offtrace/{file.relative_to(checkout)}"
        for part in ("tracer", "replay", "ui")
        for file in (checkout / part).rglob("*.*")
        if not file.is_relative_to(checkout / "tracer" / "agent") or file.suffix == ".py"
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()
    shutil.rmtree(checkout)

    home = tmp_path / "chez Zoé"
    succeeds(sys.executable, "-m", "venv", "--without-pip", home)
    install = (*PIP, "--python", home / "bin" / "python", "install", "--no-compile", wheel)
    succeeds(*install, env={"CC": "false", "PATH": str(home / "bin")})
    offtrace = home / "bin" / "offtrace"
    succeeds(offtrace, "record", "-o", "é t.offtrace", "--", opencl_program("saxpy"), cwd=home)
    assert "match" in succeeds(offtrace, "replay", "é t.offtrace", cwd=home).stdout
    succeeds(home / "bin" / "python", "-c", VIEW, "é t.offtrace", cwd=home)
    every_command = (
        "from offtrace.ui.cli.main import *\nfor c in COMMANDS: offtrace.get_command(0, c)"
    )
    succeeds(home / "bin" / "python", "-c", every_command, cwd=home)


def test_an_editable_install_fails_if_the_agent_does_not_compile(checkout, tmp_path):
    words = ("install", "--no-deps", "--prefix", tmp_path / "prefix", "--ignore-installed")
    done = run(*PIP, *words, "--editable", checkout, env={"CC": "false"})
    assert done.returncode != 0
    assert "cannot compile offtrace's agent" in done.stdout + done.stderr
