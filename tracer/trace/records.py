"""The codes of a record, which are the same in a ring and in a file. See docs/format.md."""

ENTRY, RETURN, ANNOTATION = 0, 1, 2
KIND_MASK = 3

HAS_NOTES = 4
HAS_FACTS = 8
INNER = 16
SYNTHETIC = 32

BLOB_EXTENSION = 1
OMITTED_EXTENSION = 2

LAG_SHIFT = 4
