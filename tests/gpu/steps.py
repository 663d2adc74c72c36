"""What is done with each program. A step raises `FailedError` unless its verdict is a pass."""

import json
import subprocess

from support.commands import OFFTRACE, run

TIMEOUT_SECONDS = 60


class FailedError(Exception):
    pass


class NotApplicableError(Exception):
    pass


class Trial:
    """One program. Its steps run in the order of `STEPS`, and leave their files in `folder`."""

    def __init__(self, command, folder, env):
        self.command, self.folder, self.env = command, folder, env
        self.trace = folder / "whole.offtrace"
        self.launches = 0

    def _run(self, *words, cwd=None):
        command = " ".join(map(str, words))
        try:
            done = run(*words, env=self.env, cwd=cwd or self.folder, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise FailedError(f"{command}: no end after {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            raise FailedError(f"{command}: exit {done.returncode}\n{done.stdout}{done.stderr}")
        return done.stdout

    def _record(self, trace, *flags):
        words = OFFTRACE, "record", "-o", trace, *flags, "--", *self.command
        self._run(*words, cwd=self.command[-1].parent)

    def _replay(self, trace):
        """Exit code 0 means `match`."""
        return json.loads(self._run(OFFTRACE, "replay", "--json", trace))

    def _reproduce(self, trace):
        folder = trace.with_suffix(".repro")
        self._run(OFFTRACE, "repro", trace, "-o", folder)
        if "PASS" not in (said := self._run("make", "-s", "-C", folder, "run")):
            raise FailedError(f"make -C {folder} run: no PASS\n{said}")

    def _last_launch(self):
        if not self.launches:
            raise NotApplicableError("no launch")
        return self.launches - 1

    def untraced(self):
        try:
            self._run(*self.command, cwd=self.command[-1].parent)
        except FailedError as error:
            raise NotApplicableError(f"fails untraced: {error}") from None

    def record(self):
        self._record(self.trace)
        self.launches = json.loads(self._run(OFFTRACE, "info", "--json", self.trace))["launches"]

    def replay(self):
        self._replay(self.trace)

    def window(self):
        window = self.folder / "window.offtrace"
        self._record(window, "--launches", f"{(self._last_launch() + 1) // 2}:")
        self._replay(window)

    def capsule(self):
        capsule = self.folder / "capsule.offtrace"
        self._run(OFFTRACE, "extract", self.trace, "--launch", self._last_launch(), "-o", capsule)
        self._replay(capsule)

    def repro(self):
        self._reproduce(self.trace)


# The other steps need these two.
REQUIRED = ("untraced", "record")
STEPS = (*REQUIRED, "replay", "window", "capsule", "repro")
