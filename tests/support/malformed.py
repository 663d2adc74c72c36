"""Makes traces whose checksums are right and whose contents are wrong."""

from dataclasses import replace

import msgpack

from offtrace.tracer import Trace
from offtrace.tracer.trace import frames
from offtrace.tracer.trace.columns import Columns
from offtrace.tracer.trace.composer import composing
from offtrace.tracer.trace.native import planes
from offtrace.tracer.trace.packing import pack, unpack, unpack_all
from support.plain_reader import frames_of

ODD_VALUES = (
    *(None, True, False, 0, 1, 2, -1, 255, 4096, 1 << 31, 1 << 62, (1 << 64) - 1, -1 << 63),
    *(0.5, float("nan"), "", "result", "choice", "\x1b[2J\udcff", b"", b"\xff" * 9),
    *([], [0], [[]], [None, None], {}, {"kind": "array"}, {0: 0}, {"note": "output"}),
    *(msgpack.ExtType(code, bytes(7) + b"\1") for code in (1, 2, 9)),
    msgpack.Timestamp(1),
)


def compact_copy(source, path):
    """In one block, and with only the functions that it uses, so that changes hit what matters."""
    with Trace(source) as trace:
        used = sorted(trace.index.functions)
        table = replace(
            trace.table,
            functions=tuple(trace.table.functions[number] for number in used),
            apis=tuple(trace.table.apis[number] for number in used),
            constants={"cl_bool": {"CL_FALSE": 0, "CL_TRUE": 1}},
        )
        facts = [fact for fact in trace.index.facts if fact["fact"] != "hooked"]
        with composing(path, table, meta=trace.meta, facts=facts) as new:
            new.extend(trace.steps())
    return path


def rewritten(file, change):
    """The file, after `change(kind, body)` has had each unpacked body to alter or replace."""
    new, moved = bytearray(file[: len(frames.PREAMBLE)]), {}
    for offset, kind, body in frames_of(file):
        moved[offset] = len(new)
        if kind == frames.TAIL:
            body = moved[int.from_bytes(body, "little")].to_bytes(8, "little")
        elif kind != frames.DATA:
            plain = unpack(body)
            for blob in plain.get("blobs", {}).values():
                blob[1] = [moved[chunk] for chunk in blob[1]]
            for place in plain.get("blocks", ()):
                place[0] = moved[place[0]]
            body = change(kind, plain) or pack(plain)
        new += b"".join(frames.encode(kind, body, compressed=kind != frames.TAIL))
    return bytes(new)


def change_record(block, row, change):
    """`change` takes the record's packed payload, and gives another."""
    columns = Columns.decode(block["columns"], block["records"], 0)
    start = int(columns.payload_starts()[row])
    end, payload = start + int(columns.size[row]), block["payload"]
    changed = change(payload[start:end])
    columns.size[row] = len(changed)
    block.update(
        payload=payload[:start] + changed + payload[end:], columns=unpack(bytes(planes(columns)))
    )


def mutated(file, random):
    """The file with one value changed, dropped or doubled; sometimes cut before its index too."""
    kinds = [kind for _, kind, _ in frames_of(file) if kind not in (frames.DATA, frames.TAIL)]
    aim = random.choice([frames.META, frames.INDEX, frames.BLOCK, "column", "record", "record"])
    turns = iter(range(len(kinds)))
    kind_aimed_at = aim if isinstance(aim, bytes) else frames.BLOCK
    turn = random.choice([turn for turn, kind in enumerate(kinds) if kind == kind_aimed_at])

    def change_values(packed):
        items = unpack_all(packed)
        _change_somewhere(items, random)
        return b"".join(map(pack, items))

    def change(kind, plain):
        if next(turns) != turn:
            return
        if aim == "record":
            change_record(plain, random.randrange(plain["records"]), change_values)
        else:
            _change_somewhere(plain["columns"] if aim == "column" else plain, random)

    new = rewritten(file, change)
    return new[:-1] if random.random() < 0.2 else new


def _places(value):
    keys = value if type(value) is dict else range(len(value)) if type(value) is list else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _change_somewhere(tree, random):
    holder, key = random.choice(list(_places(tree)))
    old, dice = holder[key], random.random()
    if dice < 0.15:
        del holder[key]
    elif dice < 0.25 and type(holder) is list:
        holder.insert(key, old)
    elif dice < 0.6 and type(old) is int:
        holder[key] = old ^ 1 << random.choice([0, 1, 2, 8, 30, 61])
    elif dice < 0.9 and type(old) is bytes and old:
        at = random.randrange(len(old))
        holder[key] = old[:at] + bytes([old[at] ^ 1 << random.randrange(8)]) + old[at + 1 :]
    else:
        holder[key] = random.choice(ODD_VALUES)
