"""Hosts Frida, and places the hooks in each process that asks. It is run as a script.

It is a sibling of the program, not its parent: in the parent, Frida and `waitpid` would take each
other's events. It ends when its input does, so it never outlives the recorder. Each line that it
prints is a failure, in JSON.
"""

import contextlib
import json
import os
import shutil
import signal
import socket
import struct
import sys
import tempfile
import threading
from pathlib import Path

# With Frida's defaults, a SIGSEGV sent to the program is swallowed and closefrom(3) hangs it.
_UNOBTRUSIVE = {
    "exceptor": "off",
    "exit_monitor": False,
    "unwind_broker": False,
    "thread_suspend_monitor": False,
}
_SIGNAL_PATIENCE_SECONDS = 0.05


def place_hooks(pid: int, script_path: str, agent_path: str, recorder_name: str) -> None:
    import frida

    session = frida.get_local_device().attach(pid, **_UNOBTRUSIVE)
    try:
        script = session.create_script(Path(script_path).read_text())
        script.load()
        if error := script.exports_sync.start(agent_path, recorder_name):
            raise OSError(error, f"cannot share memory with the recorder: {os.strerror(error)}")
        # Taking the hooks out again could crash a thread that is inside one.
        script.eternalize()
    finally:
        session.detach()


def answer(channel: socket.socket, *hook_arguments: str) -> None:
    with channel:
        credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("3i", credentials)
        if uid != os.geteuid():
            return
        request = channel.recv(2)
        if request == b"H":
            try:
                place_hooks(pid, *hook_arguments)
            except Exception as error:  # Frida's errors share no base class
                if _is_waiting(channel):
                    print(json.dumps({"pid": pid, "error": str(error)}), flush=True)
            reply = b"1"
        else:
            # Did this signal go to the whole process group? Then it came here too.
            reply = b"1" if signal.sigtimedwait([request[-1]], _SIGNAL_PATIENCE_SECONDS) else b"0"
        with contextlib.suppress(OSError):
            channel.sendall(reply)


def _is_waiting(channel: socket.socket) -> bool:
    """A process that was killed at the gate made no call, so nothing of it is missed."""
    try:
        return bool(channel.recv(1, socket.MSG_DONTWAIT))
    except BlockingIOError:
        return True
    except OSError:
        return False


def serve(listener: socket.socket, *hook_arguments: str) -> None:
    while True:
        channel, _ = listener.accept()
        threading.Thread(target=answer, args=(channel, *hook_arguments), daemon=True).start()


def main() -> None:
    listener, *hook_arguments = sys.argv[1:]
    # Frida leaves its files in TMPDIR; in one of our own, they are ours to remove.
    os.environ["TMPDIR"] = scratch = tempfile.mkdtemp(prefix="offtrace-")
    try:
        import frida

        frida.get_local_device()
        arguments = (socket.socket(fileno=int(listener)), *hook_arguments)
        threading.Thread(target=serve, args=arguments, daemon=True).start()
        sys.stdin.read()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main()
