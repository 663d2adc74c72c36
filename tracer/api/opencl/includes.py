"""Finds the files that a kernel source includes, while the program waits to build it.

Conditions are not evaluated: a file too many costs a few bytes, and one too few costs the replay.
"""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from offtrace.tracer.api.opencl.preprocessor import Directive, Macros, directives_in

INCLUDES = ("include", "include_next", "import")
HAS_INCLUDE = re.compile(r'\b__has_include(_next)?\s*\(\s*("[^"]*"|<[^>]*>)\s*\)')
FOLDER_OPTIONS = ("-iquote", "-I", "-isystem", "-idirafter")  # in the order of the search
FILE_OPTIONS = ("-imacros", "-include")
OPTION = re.compile(
    rf"""(?:^|\s)({"|".join(("-D", *FOLDER_OPTIONS, *FILE_OPTIONS))})\s*((?:"[^"]*"|\S)+)"""
)

_LARGEST_FILE = 64 << 20
_COMPILERS_OWN = re.compile(r"opencl-c(-base)?\.h")

Resolved = dict[str, dict[str, int]]  # by `Lookup.key`: each name, and its position in `files`


class Lookup(NamedTuple):
    """A request for a file, by an #include or a __has_include."""

    operand: str  # "name", <name> or a macro
    is_next: bool = False

    @property
    def key(self) -> str:
        return f"next {self.operand}" if self.is_next else self.operand


def lookups_in(directive: Directive) -> list[Lookup]:
    if directive.name in INCLUDES:
        literal = re.match(r'"[^"]*"|<[^>]*>', directive.body)
        return [Lookup(literal[0] if literal else directive.body, directive.name == "include_next")]
    return _tests_in(directive.body)


def _tests_in(condition: str) -> list[Lookup]:
    return [Lookup(operand, bool(is_next)) for is_next, operand in HAS_INCLUDE.findall(condition)]


def find_includes(question: dict[str, str]) -> dict[str, Any]:
    """The "includes" note of docs/format.md."""
    macros = Macros()
    while True:  # a header can name a file by a macro that only a later header defines
        known, search = macros.count, _Search(question, macros)
        includes = search.resolve_source(question["source"])
        if not search.used_macros or macros.count == known:
            return {"note": "includes", "includes": includes, "files": search.files}


class _Place(NamedTuple):
    """Where a file was found, which decides where its own includes are looked for."""

    path: Path
    next_folder: int = 0  # the position in the search path at which #include_next goes on


class _Search:
    def __init__(self, question: dict[str, str], macros: Macros) -> None:
        self.files: list[dict[str, Any]] = []
        self.used_macros = False
        self._macros, self._embedded = macros, question["embedded"].splitlines()
        self._numbers: dict[tuple[str, int], int] = {}
        self._directory = Path(question["directory"])
        self._options = OPTION.findall(question["options"])
        self._folders = [
            self._directory / value.replace('"', "")
            for option in FOLDER_OPTIONS
            for given, value in self._options
            if given == option
        ]
        self._quote_only = sum(option == "-iquote" for option, _ in self._options)
        # PoCL searches the working directory before the -I folders; other drivers last, or never.
        is_first = question.get("platform", "Portable").startswith("Portable")
        self._folders.insert(self._quote_only if is_first else len(self._folders), self._directory)

    def resolve_source(self, text: str) -> Resolved:
        place, forced = _Place(self._directory / "source"), {}
        for option, value in self._options:
            if option == "-D":
                name, _, body = value.partition("=")
                self._macros.define(f"{name} {body}")
                self._macros.define(f"{name} {_unquoted(body)}")
        for option, value in self._options:
            if option in FILE_OPTIONS:
                forced[f"{option} {value}"] = self._files(Lookup(f'"{_unquoted(value)}"'), place)
        return forced | self._resolve(text, place)

    def _resolve(self, text: str, place: _Place) -> Resolved:
        directives, resolved = list(directives_in(text)), {}
        for directive in directives:
            if directive.name == "define":
                self._macros.define(directive.body)
        for directive in directives:
            for lookup in lookups_in(directive):
                if not self._is_drivers(lookup.operand[1:-1]):
                    resolved[lookup.key] = self._files(lookup, place)
            if directive.name in ("if", "elif") and (files := self._computed(directive, place)):
                resolved[f"if {directive.body}"] = files
        return resolved

    def _computed(self, condition: Directive, place: _Place) -> dict[str, int]:
        """The files that a condition tests for, under names that come from macros."""
        written = _tests_in(condition.body)
        if "__has_include" not in condition.body and not self._macros.test_for_files:
            return {}
        self.used_macros = True
        return {
            name: number
            for expanded in self._macros.expansions(condition.body)
            for lookup in _tests_in(expanded)
            if lookup not in written
            for name, number in self._files(lookup, place).items()
        }

    def _is_drivers(self, name: str) -> bool:
        """Whether the driver has this header from elsewhere than a folder."""
        return name in self._embedded or bool(_COMPILERS_OWN.fullmatch(name))

    def _files(self, lookup: Lookup, place: _Place) -> dict[str, int]:
        spellings = [lookup.operand]
        if not lookup.operand.startswith(('"', "<")):
            self.used_macros = True
            operand = re.sub(r"\b__FILE__\b", lambda _: f'"{place.path.name}"', lookup.operand)
            spellings = self._macros.expansions(operand)
        return {
            spelling[1:-1]: self._store(found)
            for spelling in spellings
            if spelling.startswith(('"', "<")) and not self._is_drivers(spelling[1:-1])
            if (found := next(self._matches(spelling, lookup.is_next, place), None))
        }

    def _matches(self, spelling: str, is_next: bool, includer: _Place) -> Iterator[_Place]:
        name, first = spelling[1:-1], self._quote_only
        places = []
        if is_next and includer.next_folder:
            first = includer.next_folder
        elif spelling.startswith('"'):
            first, places = 0, [_Place(includer.path.parent / name, includer.next_folder)]
        places += [_Place(f / name, i + 1) for i, f in enumerate(self._folders) if i >= first]
        for place in places:
            is_readable = os.path.isfile(place.path) and os.access(place.path, os.R_OK)
            if is_readable and place.path.stat().st_size < _LARGEST_FILE:
                yield place

    def _store(self, place: _Place) -> int:
        path = os.path.realpath(place.path)
        text = Path(path).read_bytes().decode(errors="surrogateescape")
        # One copy of a file, so that `#pragma once` holds, unless its place changes its meaning.
        key = path, place.next_folder if "include_next" in text else 0
        if key not in self._numbers:
            self._numbers[key] = len(self.files)
            file: dict[str, Any] = {"path": path, "text": text}
            self.files.append(file)
            file["includes"] = self._resolve(text, place)
        return self._numbers[key]


def _unquoted(value: str) -> str:
    """Drivers differ in whether they take the quotes off an option."""
    try:
        return " ".join(shlex.split(value))
    except ValueError:
        return value
