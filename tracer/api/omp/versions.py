"""What differs between the versions of libomptarget. docs/openmp.md says which were run."""

import re
from typing import NamedTuple


class Version(NamedTuple):
    title: str
    kernel_args: int  # the version that its compiler gives a launch's arguments
    replay: str = ""  # the row of its own __tgt_target_kernel_replay, if that can run a capsule
    replays_on_gpus: bool = False  # from LLVM 20 on, it asks a GPU for a grid with a side of 0
    libomp: str = "libomp.so"


REPLAY, REPLAY_23 = "__tgt_target_kernel_replay", "__tgt_target_kernel_replay_23"
LLVM = {
    16: Version("LLVM 16", 2),
    17: Version("LLVM 17", 2, REPLAY, replays_on_gpus=True),
    18: Version("LLVM 18", 2, REPLAY, replays_on_gpus=True),
    19: Version("LLVM 19", 3, REPLAY, replays_on_gpus=True),
    20: Version("LLVM 20", 3, REPLAY),
    21: Version("LLVM 21", 3, REPLAY),
    22: Version("LLVM 22", 3, REPLAY),
    23: Version("LLVM 23", 5, REPLAY_23),
}
# Its file name has no version, so it is known by a function that only it has.
INTEL, INTELS_OWN = Version("Intel", 1, libomp="libiomp5.so"), "omp_target_alloc_shared"

KNOWN = f"it knows those of LLVM {min(LLVM)} to {max(LLVM)}, and Intel's"
NEWEST_KERNEL_ARGS = max(each.kernel_args for each in LLVM.values())
# Arguments of these versions end in one that the runtime fills.
WITH_HIDDEN_PARAMETER = range(4, NEWEST_KERNEL_ARGS + 1)
# For the agent.
LIMITS = {
    "OLDEST_LLVM": min(LLVM),
    "NEWEST_LLVM": max(LLVM),
    "NEWEST_KERNEL_ARGS": NEWEST_KERNEL_ARGS,
    # Before it, only the item that drops a block's last reference is copied back.
    "FIRST_LLVM_TO_COPY_BACK_ALL": 23,
}
# Rows for functions whose parameters changed: their symbol, and another that came with the change.
SUCCESSORS = {
    REPLAY_23: (REPLAY, "__tgt_register_rpc_callback"),
    "__tgt_activate_record_replay_23": (
        "__tgt_activate_record_replay",
        "__tgt_register_rpc_callback",
    ),
}


def llvm_of(library: str) -> int | None:
    """The major version in a runtime's file name."""
    found = re.match(r"libomptarget\.so\.(\d+)", library)
    return int(found[1]) if found else None
