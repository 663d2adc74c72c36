"""Gives device memory guard zones, when `Settings.guard_bytes` asks for them.

The runtime cannot be told to pad a mapping. So the replay allocates the padded memory itself, and
associates its middle with the host's. The runtime never unmaps such a block, so each map is told
to copy exactly when the recording's did.
"""

from offtrace.replay.backends.omp.blocks import DeviceBlock, Padding
from offtrace.replay.backends.omp.lowering import MapCall, is_left_undefined
from offtrace.replay.backends.omp.state import State
from offtrace.tracer.api.omp.constants import Effect, MapType
from offtrace.tracer.model.omp.items import Item

_ALIGNMENT = 256
_COUNTING = MapType.TO | MapType.FROM | MapType.ALWAYS | MapType.DELETE | MapType.OMPX_HOLD


def pad_new_blocks(s: State, maps: MapCall, device: int, live_device: int) -> None:
    """Call it before the directive is issued. A block for which there is no room stays as it is."""
    parts, margin = [item for _, item in maps.maps], s.run.options.guard_bytes
    blocks = [s.memory.block_at(device, item.begin) for item in parts]
    new = {b for b, item in zip(blocks, parts, strict=True) if item.effects & Effect.ALLOCATED}
    freed = {b for b, item in zip(blocks, parts, strict=True) if item.effects & Effect.FREED}
    # The runtime leaves some of a mapper's blocks mapped after a launch, and the model does not.
    for each in filter(None, new & freed if maps.kind == "launch" else new):
        _pad(s, each, margin + each.start % _ALIGNMENT, live_device)
    for item, block in zip(parts, blocks, strict=True):
        if item.type & MapType.ATTACH:  # it is attached only if one of its ends is new
            is_new = block in new or s.memory.block_at(device, item.base) in new
            item.type |= MapType.ALWAYS * (is_new and not item.type & MapType.PRIVATE)
        elif block and block.padding and maps.kind != "update" and _is_mapping(item):
            item.type = item.type & ~_COUNTING | _motion_of(item)


def _is_mapping(item: Item) -> bool:
    return not (item.has_mapper or item.type & (MapType.LITERAL | MapType.PRIVATE))


def _motion_of(item: Item) -> int:
    sends = bool(item.effects & Effect.SENT) or is_left_undefined(item)
    receives = bool(item.effects & Effect.RECEIVED)
    return MapType.TO * sends | MapType.FROM * receives | MapType.ALWAYS * (sends or receives)


def _pad(s: State, block: DeviceBlock, margin: int, live_device: int) -> None:
    runtime, on_host = s.runtime, s.memory.on_host(block.start)
    if not (whole := runtime["omp_target_alloc"](block.size + 2 * margin, live_device)):
        return
    if runtime["omp_target_associate_ptr"](on_host, whole, block.size, margin, live_device):
        runtime["omp_target_free"](whole, live_device)
        return

    def release() -> None:
        runtime["omp_target_disassociate_ptr"](on_host, live_device)
        runtime["omp_target_free"](whole, live_device)

    block.padding = Padding(whole, margin, release)
