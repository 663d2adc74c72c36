"""The memory that the agent and the recorder share. The agent's C declarations come from here.

A session is one header and many rings. A thread claims a ring and is its only writer. A ring has
three streams, each with a count of what was written and of what was read:

    heads     one `Head` per record; raising `heads_written` is what publishes a record
    payload   the records' msgpack
    bulk      a `BlobHeader` and its bytes, for data too large for the payload

A process keeps the first session that it joins, its home, mapped for life. A later `attach` needs
no new hooks: it writes an invitation there, and the process joins the new session at its next call.
"""

from ctypes import Structure, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64

KIB, MIB = 1 << 10, 1 << 20

RING_COUNT = 1024
SESSION_BYTES = 128 * KIB
CONTROL_BYTES = 16 * KIB  # `Control`, then the thread's private state
HEAD_COUNT = 256 * KIB
PAYLOAD_BYTES = 4 * MIB
PAYLOAD_SLACK = 8 * KIB  # lets a value be written across the ring's end, and wrapped afterwards
BULK_BYTES = 8 * MIB
INLINE_BYTES = 4 * KIB

STACK_MESSAGE = 0  # the id of a blob that is a new stack; real blobs count from 1
MOST_STACKS = 64 * KIB
MOST_STACK_FRAMES = 128  # native ones, and as many of Python's
LONGEST_STACK_TEXT = 2 * KIB

# PyTorch asks for the current device 16 times for each launch. Beyond this many calls, queries of
# that kind are only counted.
RECORDED_QUERIES = 10_000

RING_FREE, RING_CLAIMED, RING_OPEN = 0, 1, 2
RECORDER_STOPPED, RECORDER_STALLED = 1, 2
STALL_SECONDS = 120  # how long a program waits for a recorder that runs but makes no progress

STOP_ON_NAN, STOP_ON_ERROR = 1, 2
NAN_SEGMENTS = 3
SEGMENT_SHARE = 0.4  # of a size: two segments must fit, and each may overrun by a quarter
# A flag of a head that has no payload, and is not stored. The ring's later records belong to the
# process in its `value`, and to the segment in its `lag`.
SEGMENT_MARK = 64

# A "life" is a robust mutex, which the kernel marks when its owner ends. So each side learns of the
# other's death without a heartbeat, and across pid namespaces.
LIFE_WORDS = 16


class Session(Structure):
    _fields_ = (
        ("active", c_uint32),  # calls that begin now are recorded
        ("calls_only", c_uint32),
        ("use_cycle_counter", c_uint32),
        ("abandoned", c_uint32),  # why the program stopped waiting for the recorder, if it did
        ("origin_ns", c_int64),  # CLOCK_MONOTONIC at time zero
        ("clock_scale", c_uint64),  # the first process sets these two for all
        ("clock_offset", c_int64),
        ("timing", c_uint32),
        ("listening", c_uint32),  # the recorder drains the rings, so a full one may wait for it
        ("mid_run", c_uint32),  # calls may use objects that no recorded call made
        ("armed", c_uint32),  # launches are counted, since a window is open or still to come
        ("keep_outputs", c_uint32),
        ("sanitize", c_uint32),
        ("keep_stacks", c_uint32),
        ("first_left_out", c_uint16),  # the functions of an API that is not to be recorded
        ("functions_left_out", c_uint16),
        ("rolls", c_uint32),  # the recording is a series of segments: see core/segments.h
        ("stop_on", c_uint32),
        ("invitations", c_uint64),  # raised when `invitation` has been written
        ("recorder_life", c_uint32 * LIFE_WORDS),
        ("doorbell", c_uint32),
        ("rings_used", c_uint32),
        ("processes", c_uint32),
        ("labels", c_uint32),
        ("stacks", c_uint32),
        ("lost_calls", c_uint64),
        ("blobs", c_uint64),
        ("commands", c_uint64),
        ("objects", c_uint64 * 256),
        ("launches", c_uint64),
        ("launches_selected", c_uint64),
        ("first_launch", c_uint64),
        ("end_launch", c_uint64),
        ("open_snapshots", c_uint32),  # the recorder does not end a recording during one
        ("queued_captures", c_uint32),  # of host memory, which a device's stream has yet to reach
        ("stopped_on", c_uint32),
        ("nan_origins", c_uint32),
        ("nan_segments", c_uint32 * NAN_SEGMENTS),  # in which a NaN appeared on a device
        ("segment", c_uint32),  # counts from 1
        ("ending_segment", c_uint32),  # the last one that a thread has set about ending
        ("wanted_segment", c_uint32),  # the recorder wants it to end with its next launch
        ("compressed_segment", c_uint32),
        ("compressed_away", c_uint64),  # of that segment's bytes, so many take no room in the file
        ("launch_limit", c_uint64),  # a segment ends at whichever of these three is not zero
        ("byte_limit", c_uint64),
        ("time_limit_ns", c_uint64),
        ("idle_byte_limit", c_uint64),  # with `launch_limit`: it also ends after so many with none
        ("bytes_at_launch", c_uint64),  # `segment_bytes` at the latest launch
        ("segment_first_launch", c_uint64),
        ("segment_start_ns", c_int64),
        ("segment_bytes", c_uint64),
        ("snapshot_bytes", c_uint64),  # since the last segment began to end
        ("snapshot_cost", c_uint64),  # that figure, when this segment first reached its limit
        ("kernel_glob", c_uint8 * 1024),
        ("invitation", c_uint8 * 64),  # the socket of a later recorder
        ("frequent_queries", c_uint64),  # see `RECORDED_QUERIES`
        ("ring_states", c_uint32 * RING_COUNT),
        ("ring_lives", c_uint32 * (RING_COUNT * LIFE_WORDS)),  # each held by the ring's thread
    )


class Control(Structure):
    _fields_ = (
        ("process", c_uint32),
        ("pid", c_uint32),
        ("tid", c_uint32),
        ("heads_written", c_uint64),
        ("payload_written", c_uint64),  # kept up only while a record outgrows the ring
        ("bulk_written", c_uint64),
        ("padding", c_uint64 * 3),  # the reader gets a cache line of its own
        ("heads_read", c_uint64),
        ("payload_read", c_uint64),
        ("bulk_read", c_uint64),
    )


class Head(Structure):
    _fields_ = (
        ("time", c_int64),
        ("payload_end", c_uint32),  # the low bits of the payload stream's length
        ("lag", c_uint32),  # in an entry, the number of its stack
        ("value", c_int32),
        ("function", c_uint16),
        ("flags", c_uint8),
        ("depth", c_uint8),
    )


class BlobHeader(Structure):
    _fields_ = (("record", c_uint64), ("id", c_uint64), ("size", c_uint64))


HEAD_BYTES = 24
HEADS_AT = CONTROL_BYTES
PAYLOAD_AT = HEADS_AT + HEAD_COUNT * HEAD_BYTES
BULK_AT = PAYLOAD_AT + PAYLOAD_BYTES + PAYLOAD_SLACK
RING_BYTES = BULK_AT + BULK_BYTES
