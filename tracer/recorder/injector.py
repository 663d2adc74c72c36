"""Hosts Frida, and places the hooks in each process that asks. It is run as a script.

It is a sibling of the program, not its parent: in the parent, Frida and `waitpid` would take each
other's events. It ends when its input does, so it never outlives the recorder. Each line that it
prints is a failure, in JSON.

A request is one letter. H: hook me, my main thread is waiting. T: the same from another thread.
A and a pid: hook that process. S and a signal's number: did you get it too?
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import socket
import struct
import sys
import threading
from pathlib import Path
from types import ModuleType

# With Frida's defaults, a SIGSEGV sent to the program is swallowed and closefrom(3) hangs it.
_UNOBTRUSIVE = {
    "exceptor": "off",
    "exit_monitor": False,
    "unwind_broker": False,
    "thread_suspend_monitor": False,
}
_SIGNAL_PATIENCE_SECONDS = 0.05


def place_hooks(pid: int, running: bool, script_path: str, agent_path: str, recorder: str) -> None:
    import frida

    older = set(map(int, os.listdir(f"/proc/{pid}/task")))
    with contextlib.ExitStack() as stack:
        # A running program is held for all of it, or it could fork while Frida holds a lock.
        if running:
            from offtrace.tracer.recorder.stopping import main_thread_lent, run_while_stopped

            take_back = stack.enter_context(main_thread_lent(pid))
        session = frida.get_local_device().attach(pid, **_UNOBTRUSIVE)
        stack.callback(session.detach)
        script = session.create_script(Path(script_path).read_text())
        script.load()
        exports = script.exports_sync
        if error := exports.start(agent_path, recorder, running):
            raise OSError(error, f"cannot share memory with the recorder: {os.strerror(error)}")

        from offtrace.tracer.recorder import park_frida, procfs

        sockets = park_frida.sockets_of(pid)
        threads, descriptors = exports.own([*procfs.threads(pid)], [*sockets])
        resting_place = int(exports.resting_place(), 16)

        def finish() -> None:
            if running:
                exports.commit()
                exports.outlast(threads)
            # Taking the hooks out again could crash a thread that is inside one.
            script.eternalize()
            park_frida.hang_up(pid, session, {each: sockets[each] for each in descriptors})
            park_frida.retire_threads(pid, older, {*threads}, resting_place)

        if running:
            functions = [int(address, 16) for address in exports.waiting()]
            run_while_stopped(finish, take_back(), functions, threads)
        else:
            finish()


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


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> None:
        return None


def main() -> None:
    descriptor, *hook_arguments = sys.argv[1:]
    gc.set_threshold(100_000)
    # Frida's asynchronous API would load asyncio, which takes as long as all the rest.
    sys.modules["frida.aio"] = _Unused("frida.aio")
    import frida

    frida.get_local_device()
    listener = socket.socket(fileno=int(descriptor))
    server = threading.Thread(target=serve, args=(listener, *hook_arguments))
    server.start()
    importlib.import_module(
        "offtrace.tracer.recorder.park_frida"
    )  # while the first attach is at work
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
