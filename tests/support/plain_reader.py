"""A second reader, written from docs/format.md. It imports nothing of offtrace."""

import itertools
import struct
import zlib

import msgpack
import xxhash
import zstandard


def frames_of(file):
    assert file[:16] in [b"\x89offtrace\r\n\x1a" + struct.pack("<I", n) for n in (1, 2)]
    offset = 16
    while offset < len(file):
        kind, stored, plain, digest, crc = struct.unpack_from("<4sIIQI", file, offset)
        body = file[offset + 24 : offset + 24 + stored]
        assert crc == zlib.crc32(file[offset : offset + 20])
        assert digest == xxhash.xxh3_64_intdigest(body)
        yield offset, kind, zstandard.decompress(body) if plain else body
        offset += 24 + stored


def values_of(packed, **options):
    unpacker = msgpack.Unpacker(strict_map_key=False, unicode_errors="surrogateescape", **options)
    unpacker.feed(packed)
    return list(unpacker)


def records_of(block, chunks):
    def blob(code, key):
        assert code == 1
        return b"".join(chunks[offset] for offset in block["blobs"][int.from_bytes(key)][1])

    records = [
        {
            name: sum(plane[row] << 8 * position for position, plane in enumerate(planes))
            for name, planes in block["columns"].items()
        }
        for row in range(block["records"])
    ]
    start = 0
    for record in sorted(records, key=lambda record: record["thread"]):
        items = values_of(block["payload"][start : start + record["size"]], ext_hook=blob)
        record["notes"] = [item for item in items if isinstance(item, dict)]
        record["values"] = next((item for item in items if isinstance(item, list)), None)
        start += record["size"]
    time = block["summary"]["start"]
    for record in records:
        time += record["time"]
        yield record | {"time": time, "thread": block["threads"][record["thread"]]}


def read(path):
    """The calls, with the fields of offtrace's `Call`, and the index."""
    chunks, labels, calls, waiting = {}, {}, [], {}
    for offset, kind, body in frames_of(path.read_bytes()):
        if kind == b"META":
            functions = values_of(body)[0]["table"]["functions"]
        elif kind == b"DATA":
            chunks[offset] = body
        elif kind == b"INDX":
            index = values_of(body)[0]
        elif kind == b"CALL":
            block = values_of(body)[0]
            facts = block["summary"]["facts"]
            labels |= {fact["number"]: fact["text"] for fact in facts if fact["fact"] == "label"}
            for record in records_of(block, chunks):
                function = functions[record["function"]]
                lane = record["thread"][0], record["depth"]
                if record["flags"] & 3 == 0:
                    waiting[lane] = entered(record, function, len(calls), labels)
                    calls.append(waiting[lane])
                elif record["flags"] & 3 == 1:
                    add_return(waiting.pop(lane), record, function)
    launchers = {function["name"] for function in functions if function["role"] == "launch"}
    numbers = itertools.count()
    for call in calls:
        launched = call["function"] in launchers and not call["inner"] and not call["status"]
        call["launch"] = next(numbers) if launched else None
    return calls, index


def entered(record, function, number, labels):
    return {
        "id": number,
        "function": function["name"],
        **dict(zip(("process", "pid", "tid"), record["thread"][1:], strict=True)),
        "depth": record["depth"],
        "synthetic": bool(record["flags"] & 32),
        "inner": bool(record["flags"] & 16),
        "start_ns": record["time"],
        "args": dict(zip(function["params"], record["values"], strict=True)),
        "kernel": labels.get(record["value"]),
        "entry_notes": record["notes"],
        "stack_number": record["lag"],
        **{"duration_ns": None, "result": None, "status": 0, "return_notes": []},
    }


def add_return(call, record, function):
    outputs = [name for name, type_ in function["params"].items() if type_.get("out")]
    call["result"], *written = record["values"]
    call["args"] |= dict(zip(outputs, written, strict=True))
    call["duration_ns"] = record["time"] - 16 * record["lag"] - call["start_ns"]
    call["status"] = (record["value"] ^ 1 << 31) - (1 << 31)
    call["return_notes"] = record["notes"]
    for note in record["notes"]:
        if note.get("note") == "stack":
            call["stack_number"] = note["number"]
