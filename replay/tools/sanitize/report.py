"""What `sanitize` found. The fields are the keys of `sanitize --json`."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from offtrace.tracer.trace.stacks import Site

Rule = Literal[
    "out-of-bounds",
    "uninitialised-read",
    "read-only-write",
    "queue-race",
    "host-race",
    "kernel-race",
    "stale-device-data",
    "stale-host-data",
    "unmapped-pointer",
    "map-conflict",
    "crash",
    "hang",
    "failed-launch",
    "nan",
]
Severity = Literal["error", "warning"]  # a correct program may have what a warning names
Status = Literal["clean", "faulty", "incomplete"]

EVERY_RULE: tuple[Rule, ...] = get_args(Rule)
EXIT_CODES: dict[Status, int] = {"clean": 0, "faulty": 1, "incomplete": 3}


@dataclass
class Finding:
    """One fault. `Session.add` fills in the launch, the kernel and the sites from the calls."""

    rule: Rule
    severity: Severity
    call: int
    message: str
    advice: str  # what to do next
    argument: int | None = None
    object: str | None = None  # as `dump` names it
    allocated_by: int | None = None  # the call that made the object
    other_call: int | None = None  # of a race or a conflict
    launch: int | None = None
    kernel: str | None = None
    site: Site | None = None
    callers: list[Site] = field(default_factory=list)  # of `site`, which may be in a helper
    allocation_site: Site | None = None
    allocation_callers: list[Site] = field(default_factory=list)
    other_site: Site | None = None
    other_role: str = "the other one"  # what happened there, such as "mapped"
    kernel_site: Site | None = None  # the line inside the kernel
    kernel_line: str | None = None  # its text
    other_kernel_site: Site | None = None  # of the other access, in a race between work-items
    other_kernel_line: str | None = None
    access: Literal["read", "write"] | None = None
    offset: int | None = None  # in the object, of the first byte at fault
    count: int = 1  # how often it was seen; the other fields describe the first time
    later_launches: list[int] = field(default_factory=list)  # the first few that repeat it
    consequences: list[str] = field(default_factory=list)  # faults that may follow from it

    @property
    def headline(self) -> str:
        return f"{self.rule}: {self.message}"

    def details(self) -> list[str]:
        """The lines between the headline and the advice."""
        verb = "called" if self.kernel is None else "launched"
        places = [f"{verb} {_place(self.site, self.call)}{_chain(self.callers)}"]
        if self.allocated_by is not None:
            place = _place(self.allocation_site, self.allocated_by)
            places.append(f"allocated {place}{_chain(self.allocation_callers)}")
        if self.other_call is not None or (self.other_site and self.other_site["line"]):
            places.append(f"{self.other_role} {_place(self.other_site, self.other_call or 0)}")
        lines = places if self.callers or self.allocation_callers else ["; ".join(places)]
        for title, site, text in (
            ("inside the kernel", self.kernel_site, self.kernel_line),
            ("the other work-item", self.other_kernel_site, self.other_kernel_line),
        ):
            lines += [f"{title} {_place(site, self.call)}" + f": {text}" * bool(text)] * bool(site)
        if self.count > 1:
            later = ", ".join(map(str, self.later_launches))
            more = ", …" * (self.count > len(self.later_launches) + 1)
            noun = "launches" if len(self.later_launches) > 1 else "launch"
            lines.append(
                f"seen {self.count:,} times" + f", again in {noun} {later}{more}" * bool(later)
            )
        return lines + [f"then {text}" for text in self.consequences]


def _chain(callers: list[Site]) -> str:
    return "".join(f", from {_place(each, 0).removeprefix('at ')}" for each in callers)


def _place(site: Site | None, call: int) -> str:
    if not site:
        return f"in call {call}"
    function = f"in {site['function']}" * bool(site["function"])
    if not site["line"]:
        return f"{function} (call {call})".strip()
    line = f"{site['file']}:{site['line']}" if site["file"] else f"line {site['line']}"
    return f"at {line} {function}".strip()


@dataclass(frozen=True)
class Unchecked:
    """Rules that could not be applied."""

    rules: tuple[Rule, ...]
    what: str  # to what, such as "launch 3 (blur)"
    why: str
    count: int = 1  # `what` is the first of so many
    is_optional: bool = False  # a limit of sampling or of an optional tool; `clean` allows it

    def __str__(self) -> str:
        more = f" and {self.count - 1:,} more" * (self.count > 1)
        rules = "every rule" if self.rules == EVERY_RULE else ", ".join(self.rules)
        return f"{rules}, for {self.what}{more}: {self.why}"


@dataclass
class SanitizeReport:
    file: str
    device: str = ""
    launches: int = 0  # that were examined
    findings: list[Finding] = field(default_factory=list)  # in the order of their causes
    unchecked: list[Unchecked] = field(default_factory=list)

    @property
    def status(self) -> Status:
        """A warning alone does not make a program faulty."""
        if any(finding.severity == "error" for finding in self.findings):
            return "faulty"
        return "clean" if all(each.is_optional for each in self.unchecked) else "incomplete"

    def to_plain(self) -> dict[str, Any]:
        unchecked = [{**asdict(each), "rules": list(each.rules)} for each in self.unchecked]
        return {"status": self.status, **asdict(self), "unchecked": unchecked}
