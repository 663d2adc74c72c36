"""What a worker is asked to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from offtrace.replay.engine.messages import Suspects
from offtrace.replay.engine.settings import Settings

if TYPE_CHECKING:  # only the worker needs NumPy
    from offtrace.replay.engine.run import Probe, Replayer, Run

# Gives a replayer for each API that the run's process calls. It must pickle.
OpenReplayers = Callable[["Run"], Mapping[str, "Replayer"]]


@dataclass(frozen=True)
class Options(Settings):
    probes: "tuple[Probe, ...]" = ()


@dataclass(frozen=True)
class Job:
    path: Path
    process: int
    options: Options
    scratch: Path
    open_replayers: OpenReplayers
    suspects: Suspects = field(default_factory=dict)  # to confirm
