"""Runs other offtrace commands without blocking the screen."""

import asyncio
import contextlib
import json
import sys
from typing import Any

from offtrace.tracer.errors import OfftraceError


async def offtrace(*words: str) -> tuple[str, str]:
    """The command's output and its messages. Cancelling this ends the command."""
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "offtrace.ui.cli", *words),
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
    lines = errors.decode(errors="replace").splitlines() or [f"it ended with {child.returncode}"]
    ours = [line.removeprefix("offtrace: ") for line in lines if line.startswith("offtrace: ")]
    said = "; ".join(ours or lines[-1:])
    if child.returncode not in (0, 1, 3):
        raise OfftraceError(said)
    return output.decode(errors="replace"), said


async def offtrace_json(command: str, file: str) -> dict[str, Any]:
    output, said = await offtrace(command, "--json", "--", file)
    try:
        report: dict[str, Any] = json.loads(output)
    except ValueError:
        raise OfftraceError(said) from None
    return report
