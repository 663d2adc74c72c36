"""libomptarget's bits, and those of the notes about its calls."""

from offtrace.tracer.api.omp.versions import LIMITS


class MapType:
    TO = 0x1
    FROM = 0x2
    ALWAYS = 0x4
    DELETE = 0x8
    PTR_AND_OBJ = 0x10
    TARGET_PARAM = 0x20
    RETURN_PARAM = 0x40
    PRIVATE = 0x80
    LITERAL = 0x100
    IMPLICIT = 0x200
    CLOSE = 0x400
    ND_DESC = 0x800  # Intel's: the bounds of the kernel's loops, which the runtime reads
    PRESENT = 0x1000
    OMPX_HOLD = 0x2000
    ATTACH = 0x4000
    FB_NULLIFY = 0x8000
    NON_CONTIG = 1 << 44


MEMBER_SHIFT = 48  # the bits from here on hold 1 + the position of a member's parent
NO_TEAMS = -1  # the number of teams that a region without a `teams` construct asks for


class Effect:
    """What a call did for one of its maps."""

    SENT = 1
    RECEIVED = 2
    ALLOCATED = 4
    FREED = 8
    FOUND = 16  # it was mapped before the call


class KernelFlag:
    NOWAIT = 1
    IS_CUDA = 2


class EntryFlag:
    LINK = 0x1
    INDIRECT = 0x8
    REQUIRES = 0x10


class Requires:
    NONE = 0x1
    REVERSE_OFFLOAD = 0x2
    UNIFIED_ADDRESS = 0x4
    UNIFIED_SHARED_MEMORY = 0x8
    DYNAMIC_ALLOCATORS = 0x10
    AUTO_ZERO_COPY = 0x20  # ROCm's, on an APU


# With either, maps copy nothing, and kernels use the host's memory.
USES_HOST_MEMORY = Requires.UNIFIED_SHARED_MEMORY | Requires.AUTO_ZERO_COPY


def _named(prefix: str, bits: type) -> dict[str, int]:
    return {prefix + name: value for name, value in vars(bits).items() if name.isupper()}


CONSTANTS = {
    "omp_map_type": _named("OMP_TGT_MAPTYPE_", MapType),
    "omp_map_effect": _named("EFFECT_", Effect),
    "omp_kernel_flags": _named("OMP_KERNEL_", KernelFlag),
    "omp_entry_flags": _named("OMP_ENTRY_", EntryFlag),
    "omp_requires": _named("OMP_REQ_", Requires),
    "omp_versions": LIMITS,
    "omp_launch_status": {"OMP_TGT_SUCCESS": 0, "OMP_TGT_FAIL": -1},
}
