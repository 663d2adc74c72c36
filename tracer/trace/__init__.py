"""The trace file: its writer, its reader and the Call type. See docs/format.md."""
