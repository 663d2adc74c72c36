"""The program's own source files, which a trace does not hold, and the lines that store results."""

import contextlib
import re
from functools import lru_cache
from pathlib import Path

from offtrace.tracer.analysis.details import Source
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.reader import Trace

_LANGUAGES = {
    **dict.fromkeys((".c", ".h"), "c"),
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".hh", ".hpp", ".hxx"), "cpp"),
    **dict.fromkeys((".cu", ".cuh"), "cuda"),
    **dict.fromkeys((".f", ".for", ".f90", ".f95", ".f03", ".f08"), "fortran"),
    ".py": "python",
}
_LARGEST_SOURCE = 1 << 22
_LONGEST_KERNEL = 400  # lines
_ASSIGNMENT = r"\s*(?:[.\w]*\s*)(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)"


def source_file(trace: Trace, file: str, line: int, title: str) -> Source:
    """As the file is now. It has no text if the file is gone."""
    source, path = Source(title, line=line), Path(trace.meta.get("directory", ""), file)
    with contextlib.suppress(OSError, ValueError):
        language = _LANGUAGES.get(path.suffix.lower())
        if language and path.is_file() and (status := path.stat()).st_size < _LARGEST_SOURCE:
            source.text, source.path = _text_of(path, status.st_mtime_ns), path
            source.title += ", as the file is now"
            source.language = language
    return source


@lru_cache(8)
def _text_of(path: Path, _version: int) -> str:
    return path.read_text("utf-8-sig", "replace")


def host_source(trace: Trace, call: Call) -> Source | None:
    """The line of the user's code that made the call."""
    site = trace.site(call)
    return site and source_file(trace, site.path or "", site.line or 0, str(site))


def store_lines(source: Source, name: str = "") -> list[int]:
    """The lines of the kernel that seem to store to this array, or else to any."""
    lines = _body(source)
    for pattern in (re.escape(name),) * bool(name) + (r"\w+",):
        index = r"\(.*\)" if source.language == "fortran" else r"\[.*\]"
        store = re.compile(
            rf"(?:^|[;{{)]|else)\s*(?:[\w.]+(?:->|\.|%))?{pattern}\s*{index}{_ASSIGNMENT}"
            rf"|\b(?:write_image\w*|atomic\w*|tl\.store)\s*\(\s*&?\s*{pattern}\b"
            rf"|\bvstore\w*\s*\(.*\b{pattern}\b"
        )
        if found := [source.line + n for n, line in enumerate(lines) if store.search(line[:500])]:
            return found
    return []


def _body(source: Source) -> list[str]:
    """From the kernel's first line to its last."""
    lines = source.text.split("\n")[source.line - 1 :][:_LONGEST_KERNEL] if source.line else []
    depth = 0
    for number, line in enumerate(lines):
        code = line.partition("//")[0]
        depth += sum(map(code.count, "{(")) - sum(map(code.count, "})"))
        if source.language == "fortran":
            is_last = bool(
                re.match(r"\s*(!\$omp\s+end\s+target|end\s+(sub|func|prog))", line, re.I)
            )
        elif source.language == "python":
            is_last = number > 0 and bool(re.match(r"[\w@]", line))
        else:
            is_last = depth <= 0 and code.rstrip().endswith((";", "}"))
        if is_last:
            return lines[: number + 1]
    return lines
