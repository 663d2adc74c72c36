"""Finds the files that a kernel source includes, while the program waits to build it.

Conditions are not evaluated: a file too many costs a few bytes, and one too few the replay.
"""

import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

DIRECTIVE = re.compile(
    r"""^(\ufeff?[ \t]*\#[ \t]*include)\b[ \t]*
        ("[^"\n]*" | <[^>\n]*> | [A-Za-z_](?:(?!//|/\*)[^\r\n])*)""",
    re.MULTILINE | re.VERBOSE,
)
_DEFINITION = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(\w+)(\([^)\n]*\))?((?:(?!//|/\*)[^\r\n])*)", re.M
)
_OPTION = re.compile(r"""(?:^|\s)-([ID])\s*((?:"[^"]*"|\S)+)""")
_MACRO_USE = re.compile(r'"[^"]*"|(\w+)(\([^()]*(?:\([^()]*\)[^()]*)*\))?')
_LARGEST_FILE = 64 << 20
_DEEPEST_MACRO = 16

Macro = tuple[list[str] | None, str]  # parameters and body


def find_includes(question: dict[str, str]) -> dict[str, Any]:
    """The "includes" note of docs/format.md."""
    search = _Search(question["directory"], question["options"], question["embedded"].split("\n"))
    includes = search.resolve(question["source"], Path(question["directory"]))
    return {"note": "includes", "includes": includes, "files": search.files}


class _Search:
    def __init__(self, directory: str, options: str, embedded: list[str]) -> None:
        self.files: list[dict[str, Any]] = []
        self._numbers: dict[str, int] = {}
        self._embedded = embedded
        self._macros: dict[str, list[Macro]] = {}
        self._folders = []
        for letter, value in _OPTION.findall(options):
            if letter == "I":
                self._folders.append(Path(directory, value.replace('"', "")))
            else:
                name, _, body = value.partition("=")
                self._learn_macros(f"#define {name} {body}")
                self._learn_macros(f"#define {name} {_unquoted(body)}")
        self._directory = Path(directory)

    def _learn_macros(self, text: str) -> None:
        for name, params, body in _DEFINITION.findall(text):
            macro = (re.findall(r"\w+", params) if params else None, body.strip())
            if macro not in self._macros.setdefault(name, []):
                self._macros[name].append(macro)

    def resolve(self, text: str, folder: Path) -> dict[str, dict[str, int]]:
        """For each directive's operand, the names that it may stand for and their files."""
        self._learn_macros(text)
        resolved = {}
        for _, operand in DIRECTIVE.findall(text):
            found = {
                name: number
                for name in self._names(operand.strip())
                if (number := self._store(name, folder)) is not None
            }
            if found:
                resolved[operand.strip()] = found
        return resolved

    def _names(self, operand: str) -> Iterator[str]:
        """A macro with several definitions is tried with each."""
        choices = max(map(len, self._macros.values()), default=1) if operand[0] not in '"<' else 0
        spellings = [
            _expand(
                operand,
                {name: ways[min(choice, len(ways) - 1)] for name, ways in self._macros.items()},
            )
            for choice in range(min(choices, 16))
        ]
        for spelling in dict.fromkeys(spellings or [operand]):
            if spelling[:1] in ('"', "<") and spelling[1:-1] not in self._embedded:
                yield spelling[1:-1]

    def _store(self, name: str, folder: Path) -> int | None:
        # A source string has no folder of its own; drivers try the working directory for it.
        for place in (folder, self._directory, *self._folders):
            path = os.path.realpath(place / name)
            if path in self._numbers:
                return self._numbers[path]
            if (
                os.path.isfile(path)
                and os.access(path, os.R_OK)
                and os.path.getsize(path) < _LARGEST_FILE
            ):
                text = Path(path).read_bytes().decode(errors="surrogateescape")
                self._numbers[path] = len(self.files)
                file: dict[str, Any] = {"path": path, "text": text}
                self.files.append(file)
                file["includes"] = self.resolve(text, (place / name).parent)
                return self._numbers[path]
        return None


def _unquoted(body: str) -> str:
    """Drivers differ in whether they take the quotes off an option."""
    try:
        return " ".join(shlex.split(body))
    except ValueError:
        return body


def _expand(text: str, macros: Mapping[str, Macro], depth: int = 0) -> str:
    """As much of the preprocessor as computed file names need."""

    def replace(use: re.Match[str]) -> str:
        if use[1] not in macros or depth > _DEEPEST_MACRO:
            return use[0]
        params, body = macros[use[1]]
        others = {name: macro for name, macro in macros.items() if name != use[1]}
        if params is None or not use[2]:
            return use[0] if params else _expand(body + (use[2] or ""), others, depth + 1)
        given = dict(zip(params, (word.strip() for word in use[2][1:-1].split(",")), strict=False))

        def substitute(word: re.Match[str]) -> str:
            if word[2] not in given:
                return word[0]
            return f'"{given[word[2]]}"' if word[1] else _expand(given[word[2]], macros, depth + 1)

        body = re.sub(r'"[^"]*"|((?<!#)#\s*)?(\w+)', substitute, body)
        return _expand(re.sub(r"\s*##\s*", "", body), others, depth + 1)

    return _MACRO_USE.sub(replace, text)
