"""Which tasks a new task depends on, and which a wait completes."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from offtrace.tracer.api.omp.notes import Task, TaskWait

Node = TypeVar("Node")

_ALL_MEMORY = 0  # the address that stands for `omp_all_memory`


@dataclass
class _Siblings(Generic[Node]):
    """Dependences hold only among the children of one task."""

    all: list[Node] = field(default_factory=list)
    writer: dict[int, Node] = field(default_factory=dict)  # the last, by address
    readers: dict[int, list[Node]] = field(default_factory=lambda: defaultdict(list))  # since then


class Tasks(Generic[Node]):
    def __init__(self) -> None:
        self._open: dict[int, dict[int, _Siblings[Node]]] = defaultdict(dict)  # by team and parent

    def _siblings(self, task: Task) -> _Siblings[Node]:
        return self._open[task["team"]].setdefault(task["parent"], _Siblings())

    def predecessors(self, task: Task) -> list[Node]:
        siblings, reads, writes = self._siblings(task), task["reads"], task["writes"]
        if _ALL_MEMORY in writes:
            writes = [*siblings.writer, *siblings.readers]
        named = (*reads, *writes, _ALL_MEMORY) if reads or writes else ()
        writers = [siblings.writer[address] for address in named if address in siblings.writer]
        return writers + [each for address in writes for each in siblings.readers.get(address, ())]

    def add(self, task: Task, node: Node) -> None:
        siblings = self._siblings(task)
        siblings.all.append(node)
        for address in task["reads"]:
            siblings.readers[address].append(node)
        for address in task["writes"]:
            siblings.writer[address] = node
            siblings.readers.pop(address, None)

    def awaited_by(self, wait: TaskWait) -> list[Node]:
        team = self._open[wait["team"]]
        parents = team.keys() & {wait["parent"]} if wait["parent"] else list(team)
        return [node for parent in parents for node in team.pop(parent).all]
