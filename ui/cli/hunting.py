"""The flags of `replay` that find a fault, or watch for one."""

import contextlib
import dataclasses
import shlex
import shutil
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from offtrace.tracer.analysis.text import counted, shell_words
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.files import (
    check_output,
    is_same_file,
    other_kind,
    scratch_folder,
    written_whole,
)
from offtrace.tracer.trace.overwrite import check_accepted_output
from offtrace.tracer.trace.reader import Trace
from offtrace.ui.cli.common import FILE, force_option, say, together

if TYPE_CHECKING:
    from offtrace.replay.engine.job import Options
    from offtrace.replay.engine.report import Report
    from offtrace.replay.tools.accept import Acceptor
    from offtrace.replay.tools.junit import Case

hunting_options = together(
    click.option("--sync", is_flag=True, help="Wait after each command, to pin a crash or a hang."),
    click.option("--find-nan", is_flag=True, help="Stop at the first launch that makes a NaN."),
    click.option(
        "--allow-nan",
        metavar="GLOB",
        multiple=True,
        help="Pass over these kernels, which make a NaN or an infinity on purpose.",
    ),
    click.option("--under", metavar="COMMAND", help="Replay under a tool, such as 'gdb --args'."),
    click.option("--junit", type=FILE, metavar="FILE", help="Also report as JUnit XML."),
    click.option(
        "--accept",
        type=FILE,
        metavar="NEW",
        help="Write a trace that expects this run's results, and carries its tolerance.",
    ),
    force_option,
)


@dataclasses.dataclass
class Hunt:
    sync: bool
    find_nan: bool
    allow_nan: tuple[str, ...]
    under: str | None
    junit: Path | None
    accept: Path | None
    force: bool

    def __post_init__(self) -> None:
        self.keys: dict[str, Any] = {}  # to add to the JSON of the file in hand
        self._cases: list[Case] = []
        self._acceptor: Acceptor | None = None
        self._since = time.monotonic()

    @classmethod
    def taken_from(cls, flags: dict[str, Any]) -> "Hunt":
        return cls(*(flags.pop(field.name) for field in dataclasses.fields(cls)))

    @contextlib.contextmanager
    def over(self, files: Sequence[Path], options: "Options") -> Iterator["Options"]:
        """Gives the options to replay with, and writes the XML at the end."""
        from offtrace.replay.tools.junit import junit_xml

        self._check(files)
        with contextlib.ExitStack() as stack:
            probes = list(options.probes)
            if self.find_nan:
                from offtrace.replay.tools.find_nan import NanFinder

                probes.append(NanFinder(self.allow_nan))
            if self.accept:
                from offtrace.replay.tools.accept import Acceptor

                scratch = stack.enter_context(scratch_folder())
                self._acceptor = Acceptor(scratch)
                probes.append(self._acceptor)
            xml = stack.enter_context(written_whole(self.junit)) if self.junit else None
            yield dataclasses.replace(
                options, probes=tuple(probes), sync=self.sync, under=self._tool()
            )
            if xml is not None:
                xml.write(junit_xml(self._cases))

    def _check(self, files: Sequence[Path]) -> None:
        if self.accept and len(files) > 1:
            raise OfftraceError("--accept writes one trace, so give it one trace to replay")
        if self.accept and self.find_nan:
            raise OfftraceError("--find-nan stops before the results that --accept needs; drop one")
        if self.allow_nan and not self.find_nan:
            raise OfftraceError("--allow-nan names kernels for --find-nan to pass over; add that")
        if self.junit and self.junit.suffix == ".offtrace" and not self.force:
            raise OfftraceError(f"--junit would overwrite the trace {self.junit}; name an XML file")
        if self.junit and self.accept and is_same_file(self.junit, self.accept):
            raise OfftraceError(f"--junit and --accept both name {self.junit}; use two names")
        if self.junit:
            is_report = other_kind("a JUnit report", b"<testsuite")
            check_output(self.junit, is_report, files, force=self.force)
        if self.accept:
            with Trace(files[0]) as trace:
                check_accepted_output(self.accept, trace, force=self.force)

    def _tool(self) -> tuple[str, ...]:
        try:
            words = tuple(shlex.split(self.under or ""))
        except ValueError as error:
            raise OfftraceError(f"--under cannot be split into words: {error}") from None
        if words and not shutil.which(words[0]):
            raise OfftraceError(f"--under names {words[0]}, which was not found; install it")
        return words

    def begin(self, file: Path) -> None:
        from offtrace.replay.tools.junit import Case

        self._cases.append(Case(file, 0, ""))
        self.keys = {"first_nan": None} if self.find_nan else {}
        self._since = time.monotonic()

    def hear(self, message: object) -> None:
        if self.find_nan:
            from offtrace.replay.tools.find_nan import FirstNan

            earlier = self.keys["first_nan"]  # each process may have one
            if isinstance(message, FirstNan) and (not earlier or message.call < earlier["call"]):
                self.keys["first_nan"] = dataclasses.asdict(message)

    def log(self, outcome: "Report | str") -> None:
        if self.find_nan and not isinstance(outcome, str):
            outcome.notes += self._nan_notes(outcome)
        seconds = time.monotonic() - self._since
        self._cases[-1] = self._cases[-1]._replace(seconds=seconds, outcome=outcome)

    def _nan_notes(self, report: "Report") -> Iterator[str]:
        if report.status == "match":
            other = " outside --allow-nan" * bool(self.allow_nan)
            yield f"no launch{other} made a NaN or an infinity from finite inputs"
        elif (first := self.keys["first_nan"]) and first["kernel"]:
            yield f"if that is on purpose, add {shell_words(['--allow-nan', first['kernel']])}"

    def conclude(self, trace: Trace, options: "Options", report: "Report") -> None:
        if self._acceptor and self.accept:
            changed, check = self._acceptor.write(trace, options, report.device, self.accept)
            doubt = f" ({check.skipped[0].reason})" if check.skipped else ""
            say(
                f"wrote {self.accept} with {counted(changed, 'result')} replaced; "
                f"its replay here ends in {check.status}{doubt}"
            )
