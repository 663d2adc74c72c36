"""Builds the wheel for glibc 2.28, and uses it with the oldest and newest Python and libraries."""

import re
import shlex
import shutil
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from offtrace.ui.cli.group import COMMANDS
from support.commands import run
from support.once import made_once

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
TOOLS = Path("build", "wheel-tools", "bin")
TOUR = (
    "record --max-size 1G -o 'é t.offtrace' -- ./saxpy",
    "replay 'é t.offtrace' --junit report.xml",
    "doctor",  # which also attaches to a process
    "info --verify 'é t.offtrace'",
    "dump --calls 2:9 'é t.offtrace'",
    "stats 'é t.offtrace'",
    "check 'é t.offtrace'",
    "export 'é t.offtrace' -o timeline.json",
    "extract 'é t.offtrace' --launch 0 -o capsule",
    "unpack capsule -o unpacked",
    "diff capsule capsule",
    "repro capsule -o report",
    "tune capsule --budget 0.2",
    "devices",
    "completion bash",
)


def succeeds(*words, **options):
    done = run(*words, timeout=900, **options)
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done


def lowest(requirements):
    """From ["frida>=17.26,<18"], ["frida==17.26"]."""
    return ["==".join(re.match(r"([\w-]+)>=([\d.]+)", each).groups()) for each in requirements]


@pytest.fixture
def checkout(tmp_path_factory):
    """A copy of the sources in which the wheel has been built."""

    def build(folder):
        ignore = shutil.ignore_patterns(".*", "build", "built", "dist", "tests", "*.egg-info")
        copy = shutil.copytree(ROOT, folder / "checkout", ignore=ignore)
        constraints = folder / "constraints.txt"
        constraints.write_text("\n".join(lowest(PYPROJECT["build-system"]["requires"])))
        env = {"CFLAGS": "-O0", "UV_BUILD_CONSTRAINT": str(constraints)}
        succeeds("scripts/build-wheel", cwd=copy, env=env)
        return copy

    return made_once(tmp_path_factory, "wheel", build)


@pytest.fixture
def wheel(checkout):
    (path,) = checkout.glob("dist/offtrace-*-py3-none-manylinux_2_28_x86_64.whl")
    return path


@pytest.fixture
def installed(checkout, wheel, tmp_path, opencl_program):
    """Installs the wheel with no compiler, and gives a way to run that Python."""

    def install(python, *pins):
        uv, home = checkout / TOOLS / "uv", tmp_path / "chez Zoé"
        succeeds(uv, "venv", "--python", python, home)
        succeeds(uv, "pip", "install", "--python", home, "--only-binary", ":all:", wheel, *pins)
        shutil.copy(opencl_program("saxpy"), home)
        env = {"CC": "false", "PYTHONDONTWRITEBYTECODE": "", "PYTHONPATH": str(ROOT / "tests")}
        return lambda name, *words: succeeds(home / "bin" / name, *words, cwd=home, env=env)

    return install


def test_the_wheel_is_whole(checkout, wheel):
    wanted = {
        f"offtrace/{file.relative_to(checkout)}"
        for part in ("tracer", "replay", "ui")
        for file in (checkout / part).rglob("*.*")
        if file.suffix != ".pyc"
        and (file.suffix == ".py" or not file.is_relative_to(checkout / "tracer" / "agent"))
    }
    with zipfile.ZipFile(wheel) as archive:
        assert wanted - set(archive.namelist()) == set()


def test_every_command_works_with_the_lower_bounds(installed):
    execute = installed(sys.executable, *lowest(PYPROJECT["project"]["dependencies"]))
    for line in TOUR:
        execute("offtrace", *shlex.split(line))
    for name in set(COMMANDS) - {line.split()[0] for line in TOUR}:
        assert f"Usage: offtrace {name}" in execute("offtrace", name, "--help").stdout
    execute("python", Path(__file__).with_name("tour.py"), "é t.offtrace")


def test_the_newest_python_as_conda_forge_builds_it(checkout, installed):
    execute = installed(checkout / TOOLS / "python")
    for line in TOUR[:3]:
        execute("python", "-m", "offtrace", *shlex.split(line))
    execute("python", Path(__file__).with_name("tour.py"), "é t.offtrace")


def test_an_editable_install_fails_if_the_agent_does_not_compile(checkout, tmp_path):
    install = (checkout / TOOLS / "uv", "pip", "install", "--python", sys.executable, "--no-deps")
    done = run(*install, "--target", tmp_path, "--editable", checkout, env={"CC": "false"})
    assert done.returncode != 0
    assert "cannot compile offtrace's agent" in " ".join(done.stderr.split())
