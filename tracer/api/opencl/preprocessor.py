"""The parts of the C preprocessor that decide which files a source names."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

NEWLINE = re.compile(r"\r\n?|\n")

_SPLICE = r"\\[ \t]*(?:\r\n?|\n)"
_COMMENT = rf"/\*.*?\*/|//(?:{_SPLICE}|[^\r\n])*"
_LITERAL = rf""""(?:{_SPLICE}|\\.|[^"\\\r\n])*"|'(?:\\.|[^'\\\r\n])*'|<[^<>*\s]*>"""
_LOGICAL_LINE = re.compile(
    rf"""(?:[^\r\n\\/"'<]++|{_SPLICE}|{_COMMENT}|{_LITERAL}|[^\r\n])++""", re.DOTALL
)
_LITERAL_OR_COMMENT = re.compile(rf"({_LITERAL})|{_COMMENT}", re.DOTALL)
_DIRECTIVE = re.compile(r"[\ufeff\s]*(?:#|%:)\s*(\w+)\s*(.*?)\s*", re.DOTALL)
_DEFINITION = re.compile(r"(\w+)(?:\(([^)]*)\))?\s*(.*)", re.DOTALL)
_TOKEN = re.compile(r'"[^"]*"|\w+|##|\s+|.')
_MOST_EXPANSIONS = 256
_MOST_STEPS = 10_000


class Directive(NamedTuple):
    name: str  # such as "include"
    body: str  # without comments and line continuations
    start: int
    end: int


def directives_in(text: str) -> Iterator[Directive]:
    for line in _LOGICAL_LINE.finditer(text):
        if "#" in line[0] or "%:" in line[0]:
            joined = re.sub(_SPLICE, "", line[0])
            code = _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", joined)
            if found := _DIRECTIVE.fullmatch(code):
                yield Directive(found[1], found[2], *line.span())


def without_comments(text: str) -> str:
    return _LITERAL_OR_COMMENT.sub(lambda found: found[1] or " ", text)


class _Macro(NamedTuple):
    params: tuple[str, ...] | None
    body: str


class Macros:
    """Every definition of each macro. Conditions are not evaluated, so any one may be in force."""

    def __init__(self) -> None:
        self._definitions: dict[str, list[_Macro]] = {}
        self.count = 0
        self.test_for_files = False  # whether any of them uses __has_include

    def define(self, definition: str) -> None:
        """Takes what follows `#define`."""
        if found := _DEFINITION.fullmatch(definition):
            listed = found[2] and found[2].replace("...", " __VA_ARGS__")
            macro = _Macro(None if listed is None else tuple(re.findall(r"\w+", listed)), found[3])
            if macro not in self._definitions.setdefault(found[1], []):
                self._definitions[found[1]].append(macro)
                self.count += 1
                self.test_for_files |= "__has_include" in macro.body

    def expansions(self, text: str) -> list[str]:
        """What the text may expand to, for each choice of definitions."""
        results: dict[str, None] = {}
        waiting: deque[dict[str, _Macro]] = deque([{}])
        for _ in range(_MOST_EXPANSIONS):
            if not waiting:
                break
            chosen = waiting.popleft()

            def choose(name: str, chosen: dict[str, _Macro] = chosen) -> _Macro | None:
                if name in self._definitions and name not in chosen:
                    first, *others = self._definitions[name]
                    waiting.extend(chosen | {name: other} for other in others)
                    chosen[name] = first
                return chosen.get(name)

            results[_Expander(choose).expand(text, frozenset()).strip()] = None
        return list(results)


class _Expander:
    def __init__(self, choose: Callable[[str], _Macro | None]) -> None:
        self._choose, self._steps = choose, 0

    def expand(self, text: str, active: frozenset[str]) -> str:
        """`active` names the macros being expanded, which do not expand again."""
        waiting = deque((token, active) for token in _TOKEN.findall(text))
        done = []
        while waiting:
            token, active = waiting.popleft()
            self._steps += 1
            macro = None if token in active or self._steps > _MOST_STEPS else self._choose(token)
            given = _take_arguments(waiting) if macro and macro.params is not None else []
            if macro is None or given is None:
                done.append(token)
            else:
                body = _TOKEN.findall(self._substitute(macro, given, active))
                waiting.extendleft((each, active | {token}) for each in reversed(body))
        return "".join(done)

    def _substitute(self, macro: _Macro, given: list[str], active: frozenset[str]) -> str:
        params = macro.params or ()
        values = dict(zip(params, map(str.strip, given), strict=False))
        if "__VA_ARGS__" in params:
            values["__VA_ARGS__"] = ",".join(given[len(params) - 1 :]).strip()
        tokens = _TOKEN.findall(re.sub(r"\s*##\s*", "##", re.sub(r"#\s+", "#", macro.body)))
        parts = []
        for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
            if token == "##" or (token == "#" and after in values):
                continue
            if token not in values:
                parts.append(token)
            elif before == "#":
                parts.append(f'"{values[token]}"')
            elif "##" in (before, after):
                parts.append(values[token])
            else:
                parts.append(self.expand(values[token], active))
        return "".join(parts)


def _take_arguments(waiting: deque[tuple[str, frozenset[str]]]) -> list[str] | None:
    """Removes a macro call's arguments from the front. None if no call follows."""
    if next((token for token, _ in waiting if not token.isspace()), "") != "(":
        return None
    arguments, depth = [""], 0
    while waiting.popleft()[0] != "(":
        pass
    while waiting and ((token := waiting.popleft()[0]) != ")" or depth):
        depth += (token == "(") - (token == ")")
        if token == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += token
    return arguments
