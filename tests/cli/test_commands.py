"""What holds for the command line as a whole."""

import importlib
import importlib.metadata
import re
import shlex
import sys
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from offtrace.replay.backends.shared.devices import Device, named
from offtrace.tracer.analysis.text import suggested
from offtrace.ui.cli import group
from offtrace.ui.cli.common import Seconds
from support.capsules import CROWD
from support.commands import OFFTRACE, dump, offtrace, run


def help_of(*words):
    result = CliRunner().invoke(group.offtrace, [*words, "--help"], prog_name="offtrace")
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("name", group.COMMANDS)
def test_every_command_has_a_summary_and_examples_with_real_flags(name):
    command = importlib.import_module(f"offtrace.ui.cli.{name}").command
    summary = " ".join(command.help.split("\n\n")[0].split())
    assert f" {name} {summary}" in " ".join(help_of().split())
    examples = re.findall(rf"offtrace {name}\b([^|)\n]*)", help_of(name).partition("Example")[2])
    assert examples
    flags = {flag for param in command.params for flag in (*param.opts, *param.secondary_opts)}
    for example in examples:
        words = shlex.split(example.partition(" -- ")[0], comments=True)
        assert {word.split("=")[0] for word in words if re.match(r"--?[a-z]+\b", word)} <= flags


def test_help_is_a_command_too():
    for words in ([], ["record"]):
        done = CliRunner().invoke(group.offtrace, ["help", *words], prog_name="offtrace")
        assert (done.exit_code, done.output) == (0, help_of(*words))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("recrod -o 'a b' ./p", "record -o 'a b' ./p"),
        ("stat t", "stats t"),
        ("run.offtrace", "view run.offtrace"),
        ("/bin/true 1", "record -- /bin/true 1"),
        ("zzz", None),
    ],
)
def test_a_wrong_command_gets_a_suggestion(typed, meant):
    done = CliRunner().invoke(group.offtrace, shlex.split(typed))
    found = re.findall(r"Did you mean `offtrace (.*)`", done.output)
    assert (done.exit_code, found) == (2, [meant] if meant else [])


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("--idle ./p 1 --timing -o t -v", "--idle --timing -o t -- ./p 1 -v"),
        ("-- ./p --output=t.offtrace", "--output=t.offtrace -- ./p"),
        ("-- ./p --timing -o out.png", None),
    ],
)
def test_options_after_the_program_get_a_hint(typed, meant, tmp_path):
    said = offtrace("record", *typed.split(), cwd=tmp_path, expect=127).stderr
    assert re.findall(r"run `offtrace record (.*)`", said) == ([meant] if meant else [])


def test_times_may_have_a_unit():
    times = {"5": 5, "5s": 5, "250ms": 0.25, "1.5m": 90, "2 min": 120, "1h": 3600, "1e3": 1000}
    assert {text: Seconds().convert(text, None, None) for text in times} == times
    for text in ("", "s", "-1", "nan", "5 days", "0s", "2h"):
        with pytest.raises(click.BadParameter):
            Seconds(most=3600).convert(text, None, None)


@pytest.mark.parametrize(("wanted", "index"), [("gpu", 2), ("CPU", 1), ("pocl", 1), ("4090", 2)])
def test_a_device_is_chosen_by_its_type_or_its_driver(wanted, index):
    devices = [
        Device(0, "opencl", "CPU and GPU simulator", "Acme", "accelerator", "OpenCL 1.2", "1"),
        Device(1, "opencl", "pthread", "Portable Computing Language", "CPU", "OpenCL 3 PoCL", "3"),
        Device(2, "opencl", "RTX 4090", "NVIDIA CUDA", "GPU", "OpenCL 3.0 CUDA", "580"),
    ]
    assert named(devices, wanted).index == index


def test_dump_picks_launches_as_extract_does(opencl_trace):
    trace = opencl_trace(CROWD)
    launches = [call for call in dump(trace) if call.get("launch") is not None]
    kernel = launches[-1]["kernel"]
    of_kernel = [call for call in launches if call["kernel"] == kernel]
    assert len(of_kernel) < len(launches)
    assert dump(trace, "--launch", "1:3") == launches[1:3]
    assert dump(trace, "--kernel", kernel) == of_kernel
    assert dump(trace, "--kernel", kernel, "--launch", 0) == of_kernel[:1]


def test_a_suggested_command_can_be_pasted():
    assert suggested("dump", Path("-a b"), "--calls", 3) == "`offtrace dump './-a b' --calls 3`"


def test_version():
    assert importlib.metadata.version("offtrace") in offtrace("--version").stdout


@pytest.mark.parametrize(
    ("line", "offered"), [("offtrace du", "dump"), ("offtrace dump --fu", "--function")]
)
def test_bash_completes(line, offered):
    script = f"""
        eval "$({OFFTRACE} completion bash)"
        COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
        _offtrace_completion {OFFTRACE}; echo "${{COMPREPLY[@]}}"
    """
    assert run("bash", "-c", script).stdout.split() == [offered]


@pytest.mark.parametrize("line", ["offtrace record -- ./pro", "offtrace attach 1 -o ./pro"])
def test_programs_and_outputs_complete_as_files(line):
    asked = {"_OFFTRACE_COMPLETE": "zsh_complete", "COMP_CWORD": str(line.count(" "))}
    assert offtrace(env={**asked, "COMP_WORDS": line}).stdout.split()[:2] == ["file", "./pro"]


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], ("offtrace.tracer.trace", "offtrace.ui.cli.dump", "numpy")),
        (["info"], ("numpy",)),
        (["dump"], ()),
    ],
)
def test_commands_load_only_what_they_need(opencl_trace, words, unwanted):
    done = run(sys.executable, "-v", OFFTRACE, *words, opencl_trace("saxpy"))
    loaded = set(re.findall(r"^import '([\w.]+)'", done.stderr, re.MULTILINE))
    assert done.returncode == 0
    assert "offtrace.ui.cli.main" in loaded
    assert not loaded & {*unwanted, "frida", "rich", "offtrace.tracer.recorder", "offtrace.replay"}


def test_a_bug_gets_one_line_unless_debugging():
    broken = "from offtrace.ui.cli import info, main; info.Trace = None; main.main()"
    done = run(sys.executable, "-c", broken, "info", "any", env={"OFFTRACE_DEBUG": ""})
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "OFFTRACE_DEBUG=1" in done.stderr
    done = run(sys.executable, "-c", broken, "info", "any", env={"OFFTRACE_DEBUG": "1"})
    assert "Traceback" in done.stderr
