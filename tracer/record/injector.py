"""Hosts Frida, and places the hooks in each process that asks. It is run as a script.

It is a sibling of the program, not its parent: in the parent, Frida and `waitpid` would take each
other's events. It ends when its input does, so it never outlives the recorder. Each line that it
prints is a failure, in JSON.

A request is one letter. H: hook me, my main thread is waiting. T: the same from another thread.
A and a pid: hook that process. S and a signal's number: did you get it too?
"""

import contextlib
import json
import os
import signal
import socket
import struct
import sys
import threading
from pathlib import Path
from typing import Any

# With Frida's defaults, a SIGSEGV sent to the program is swallowed and closefrom(3) hangs it.
_UNOBTRUSIVE = {
    "exceptor": "off",
    "exit_monitor": False,
    "unwind_broker": False,
    "thread_suspend_monitor": False,
}
# Frida looks for phones: it would ask an adb server, and leave a daemon and its files in TMPDIR.
_NO_PHONES = {"TMPDIR": os.devnull, "ADB_SERVER_SOCKET": f"localfilesystem:{os.devnull}"}
_SIGNAL_PATIENCE_SECONDS = 0.05
_STOP_PATIENCE_SECONDS = 2


def place_hooks(pid: int, running: bool, script_path: str, agent_path: str, recorder: str) -> None:
    import frida

    with _main_thread_lent(pid) if running else contextlib.nullcontext():
        session = frida.get_local_device().attach(pid, **_UNOBTRUSIVE)
    try:
        script = session.create_script(Path(script_path).read_text())
        script.load()
        if error := script.exports_sync.start(agent_path, recorder, running):
            raise OSError(error, f"cannot share memory with the recorder: {os.strerror(error)}")
        if running:
            _patch_while_stopped(pid, script.exports_sync)
        # Taking the hooks out again could crash a thread that is inside one.
        script.eternalize()
    finally:
        session.detach()


def _main_thread_lent(pid: int) -> contextlib.AbstractContextManager[None]:
    from offtrace.tracer.record.stopping import main_thread_lent

    return main_thread_lent(pid)


def _patch_while_stopped(pid: int, script: Any) -> None:
    from concurrent import futures

    from offtrace.tracer.record import procfs
    from offtrace.tracer.record.stopping import threads_clear_of

    functions = [int(address, 16) for address in script.waiting()]
    own = script.own([*procfs.threads(pid)])
    with futures.ThreadPoolExecutor(1) as pool:
        with threads_clear_of(pid, functions, own):
            patching = pool.submit(script.commit)
            futures.wait([patching], _STOP_PATIENCE_SECONDS)  # it may need a stopped thread's lock
        patching.result()
    script.outlast(own)


def answer(channel: socket.socket, *hook_arguments: str) -> None:
    with channel, contextlib.suppress(OSError):
        credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("3i", credentials)
        request = channel.recv(16) if uid == os.geteuid() else b""
        kind, failure = request[:1], ""
        if kind == b"S" and signal.sigtimedwait([request[1]], _SIGNAL_PATIENCE_SECONDS):
            channel.sendall(b"1")
        if kind not in (b"H", b"T", b"A"):
            return
        try:
            place_hooks(int(request[1:] or pid), kind != b"H", *hook_arguments)
        except Exception as error:  # Frida's errors share no base class
            failure = str(getattr(error, "strerror", None) or error)
        if failure and kind != b"A" and _is_waiting(channel):
            print(json.dumps({"pid": pid, "error": failure}), flush=True)
        channel.sendall(b"0" + failure.encode() if failure else b"1")


def _is_waiting(channel: socket.socket) -> bool:
    """A process that was killed at the gate made no call, so nothing of it is missed."""
    try:
        return bool(channel.recv(1, socket.MSG_DONTWAIT))
    except BlockingIOError:
        return True
    except OSError:
        return False


def serve(listener: socket.socket, *hook_arguments: str) -> None:
    with contextlib.suppress(OSError):  # raised by the shutdown
        while True:
            channel, _ = listener.accept()
            threading.Thread(target=answer, args=(channel, *hook_arguments)).start()


def main() -> None:
    descriptor, *hook_arguments = sys.argv[1:]
    os.environ.update(_NO_PHONES)
    import frida

    frida.get_local_device()
    listener = socket.socket(fileno=int(descriptor))
    server = threading.Thread(target=serve, args=(listener, *hook_arguments))
    server.start()
    sys.stdin.read()
    listener.shutdown(socket.SHUT_RDWR)
    server.join()
    # A process whose hooking is cut short may not survive it.
    for thread in threading.enumerate():
        if thread is not threading.current_thread() and not thread.daemon:
            thread.join()
    os._exit(0)


if __name__ == "__main__":
    main()
