"""Makes text from a trace safe to show, and numbers easy to read."""

import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePath

# Controls, the marks that reverse a line's direction, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_SHOWN_STRETCHES = 4


def printable(text: str, keep: str = "") -> str:
    """Escapes what a terminal would act on, except the characters in `keep`."""
    return _UNSAFE.sub(lambda hit: hit[0] if hit[0] in keep else ascii(hit[0])[1:-1], text)


def shell_words(words: Iterable[object]) -> str:
    """A command that can be pasted into a shell."""
    return printable(shlex.join(map(_argument, words)))


def _argument(word: object) -> str:
    looks_like_option = isinstance(word, PurePath) and str(word).startswith("-")
    return f"./{word}" if looks_like_option else str(word)


def suggested(*words: object) -> str:
    """An offtrace command inside a message. Give it every argument, so that it can be pasted."""
    return f"`{shell_words(['offtrace', *words])}`"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def size_text(size: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size:.0f} B"


def duration_text(nanoseconds: float) -> str:
    if nanoseconds < 1e3:
        return f"{nanoseconds:.0f} ns"
    if nanoseconds < 1e6:
        return f"{nanoseconds / 1e3:.1f} µs"
    if nanoseconds < 1e9:
        return f"{nanoseconds / 1e6:.1f} ms"
    return f"{nanoseconds / 1e9:.2f} s"


def stretches_text(stretches: Sequence[range]) -> str:
    """Such as "launches 100 to 199 and 20,000 to 21,337"."""
    noun = "launch " if sum(map(len, stretches)) == 1 else "launches "
    if len(stretches) > _SHOWN_STRETCHES:
        return f"launches {stretches[0][0]:,} to {stretches[-1][-1]:,}, with gaps,"
    return noun + " and ".join(
        f"{each[0]:,} to {each[-1]:,}" if len(each) > 1 else f"{each[0]:,}" for each in stretches
    )
