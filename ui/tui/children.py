"""Runs other commands without blocking the screen."""

import asyncio
import contextlib
import json
import re
import sys
from pathlib import Path
from typing import Any

from offtrace.tracer.errors import OfftraceError


async def offtrace(*words: str) -> tuple[str, str]:
    """The command's output and its messages. Cancelling this ends the command."""
    status, output, errors = await _run(sys.executable, "-P", "-m", "offtrace.ui.cli", *words)
    ours = [each.strip() for each in re.split("^offtrace: ", errors, flags=re.MULTILINE)[1:]]
    if status not in (0, 1, 3):  # the last message may be long, as with a compiler's log
        raise OfftraceError([f"it ended with {status}", *errors.splitlines(), *ours][-1])
    return output, "; ".join(each.partition("\n")[0] for each in ours)


async def shell(command: str, folder: Path) -> tuple[int, str]:
    """Its exit status, and all that it printed."""
    try:
        status, output, errors = await _run("sh", "-c", command, cwd=folder)
    except OSError as error:
        raise OfftraceError(f"cannot run a command in {folder}: {error.strerror}") from None
    return status, output + errors


async def _run(*command: str, cwd: Path | None = None) -> tuple[int, str, str]:
    child = await asyncio.create_subprocess_exec(
        *command,
        cwd=cwd,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        output, errors = await child.communicate()
    except asyncio.CancelledError:
        with contextlib.suppress(ProcessLookupError):
            child.terminate()
        await child.wait()
        raise
    return child.returncode or 0, output.decode(errors="replace"), errors.decode(errors="replace")


async def offtrace_json(command: str, *words: str) -> dict[str, Any]:
    output, said = await offtrace(command, "--json", *words)
    try:
        report: dict[str, Any] = json.loads(output)
    except ValueError:
        raise OfftraceError(said) from None
    return report
