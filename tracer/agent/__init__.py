"""What runs inside the traced process: the wrapper generator, a C core and the Frida script."""

from pathlib import Path

BUILT = Path(__file__).parent / "built"
AGENT_LIBRARY = "libofftrace-agent.so"
GATE_LIBRARY = "libofftrace-gate.so"
INJECTOR_LIBRARY = "libofftrace-injector.so"
BLOCKS_LIBRARY = "libofftrace-blocks.so"  # trace/native.py loads it
HOOKS_SCRIPT = "hooks.js"
TABLE_FILE = "table.msgpack"  # the table that the wrappers were made from
