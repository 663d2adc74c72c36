"""Which launches the contents of some device memory may depend on."""

from dataclasses import dataclass


@dataclass(slots=True, eq=False)
class Provenance:
    """One for each allocation. Replayers track copies and overwrites; a probe adds launches."""

    launches: int = 0  # a bit for each, by its number
