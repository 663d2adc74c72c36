"""How large the parts of a trace may be. They bound what a bad file can cost its reader."""

CHUNK_BYTES = 1 << 20
META_BYTES = 1 << 23
FRAME_BYTES = 1 << 28
BLOCK_RECORDS = 1 << 17
VALUES = 1 << 23  # msgpack values in one frame's body, or in one block's payload
NESTING = 12  # of a type or a note
PARAMETERS = 64  # of one function
