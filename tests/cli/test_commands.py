"""What holds for the command line as a whole."""

import importlib
import importlib.metadata
import re
import shlex
import sys

import pytest
from click.testing import CliRunner

from offtrace.ui.cli import main
from support.commands import OFFTRACE, offtrace, run


def help_of(*words):
    result = CliRunner().invoke(main.offtrace, [*words, "--help"], prog_name="offtrace")
    assert result.exit_code == 0
    return result.output


@pytest.mark.parametrize("name", main.COMMANDS)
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
