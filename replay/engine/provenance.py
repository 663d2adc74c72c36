"""Which launches the contents of some device memory may depend on."""

from dataclasses import dataclass

_MOST_RECENT = 64


@dataclass(slots=True, eq=False)
class Launches:
    """An immutable set of launch numbers.

    A bitset for each buffer would take the product of the buffers and the launches. So the latest
    numbers are listed, and sets share the bitset of the older ones.
    """

    recent: tuple[int, ...] = ()
    older: int = 0

    def __bool__(self) -> bool:
        return bool(self.recent or self.older)

    def __or__(self, other: "Launches") -> "Launches":
        if other is self or not other:
            return self
        if not self:
            return other
        both = Launches(tuple({*self.recent, *other.recent}), _union(self.older, other.older))
        return both if len(both.recent) <= _MOST_RECENT else Launches((), both.bits())

    def same_as(self, other: "Launches") -> bool:
        return other is self or self.bits() == other.bits()

    def bits(self) -> int:
        """A bit for each, by its number."""
        lowest = min(self.recent, default=0)
        return self.older | sum(1 << number - lowest for number in self.recent) << lowest


def _union(one: int, other: int) -> int:
    """If one bitset holds the other, gives that same object, so that it stays shared."""
    if one is other or not other:
        return one
    if not one:
        return other
    both = one | other
    if both == one:
        return one
    return other if both == other else both


NO_LAUNCHES = Launches()


@dataclass(slots=True, eq=False)
class Provenance:
    """One for each allocation. Replayers track copies and overwrites; a probe adds launches."""

    launches: Launches = NO_LAUNCHES
