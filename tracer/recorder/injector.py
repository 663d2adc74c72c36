"""Hosts Frida, and places the hooks in each process that asks. It is run as a script.

It is a sibling of the program, not its parent: in the parent, Frida and `waitpid` would take each
other's events. Its input has the name of the recorder's socket. It ends when that input has, and
any hooking is done. It prints each failure and each gap as a line of JSON.

A request begins with a letter:
    F                am I the first program?
    H NAME\\n         hook me; my main thread is waiting
    T NAME\\n         the same, from another thread
    G CAUSE\\nNAME    I am starting a program that cannot be followed
    A PID            hook that process
    S NUMBER         did you get this signal too?
A gate that stops waiting for its answer sends "!".
"""

import contextlib
import ctypes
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

from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.descendants import GATE_VARIABLE, belongs_to_job

# With Frida's defaults, a SIGSEGV sent to the program is swallowed and closefrom(3) hangs it.
_UNOBTRUSIVE = {
    "exceptor": "off",
    "exit_monitor": False,
    "unwind_broker": False,
    "thread_suspend_monitor": False,
}
_SIGNAL_WAIT_SECONDS = 0.05
_EXIT_WAIT_SECONDS = 0.2  # a process that is killed may close Frida's sockets before the gate's
_first_program = threading.Lock()


def place_hooks(pid: int, kind: str, script_path: str, agent_path: str, recorder: str) -> None:
    import frida

    running = kind != "H"
    earlier = procfs.threads(pid)
    with contextlib.ExitStack() as stack:
        # A running program stays paused throughout, or it could fork while Frida holds a lock.
        if running:
            from offtrace.tracer.recorder.stopping import main_thread_lent, run_while_stopped

            take_back = stack.enter_context(main_thread_lent(pid))
        device = frida.get_local_device()
        session = device.attach(pid, **_UNOBTRUSIVE)
        stack.callback(session.detach)
        # Frida holds on to a process that it found stopped.
        if int(procfs.status(pid)["TracerPid"]) in procfs.threads(os.getpid()):
            device.resume(pid)
        script = session.create_script(Path(script_path).read_text())
        script.load()
        exports = script.exports_sync
        if error := exports.start(agent_path, recorder, running, len(earlier) == 1):
            raise OSError(error, f"cannot share memory with the recorder: {os.strerror(error)}")

        from offtrace.tracer.recorder import park_frida

        sockets = park_frida.sockets_of(pid)
        threads, descriptors = exports.own([*procfs.threads(pid)], [*sockets])
        ending = int(exports.thread_ending(), 16)

        def finish() -> None:
            if running:
                exports.commit()
            if kind == "A":
                exports.watch_main_thread()
            # Taking the hooks out again could crash a thread that is inside one.
            script.eternalize()
            park_frida.hang_up(pid, threads, session, {each: sockets[each] for each in descriptors})
            park_frida.end_threads(pid, earlier, threads, ending)

        if running:
            functions = [int(address, 16) for address in exports.waiting()]
            run_while_stopped(finish, take_back(), functions, threads)
        else:
            finish()


def _refusal(pid: int, uid: int) -> str:
    """The reason why a process at the gate cannot be hooked, if there is one."""
    if uid != os.geteuid():
        return f"it runs as another user (uid {uid}); run offtrace as that user"
    if tracer := int(procfs.status(pid)["TracerPid"]):
        return (
            f"it runs under {procfs.name(tracer)}, and offtrace needs ptrace to place its hooks; "
            "record the program itself, and attach the debugger once it runs"
        )
    if "/vgpreload_core-" in procfs.read(pid, "maps"):
        return (
            "it runs under valgrind, where Frida does not work; record the program itself, and use "
            "`offtrace replay --under valgrind`"
        )
    return ""


def _tell(kind: str, text: str) -> None:
    os.write(sys.stdout.fileno(), f"{json.dumps([kind, text])}\n".encode())


def _hook(pid: int, kind: str, *hook_arguments: str) -> str:
    """Returns the cause if it fails."""
    try:
        place_hooks(pid, kind, *hook_arguments)
    except Exception as error:  # Frida's errors share no base class
        return str(getattr(error, "strerror", None) or error)
    return ""


def answer(channel: socket.socket, *hook_arguments: str) -> None:
    with channel, contextlib.suppress(OSError):
        credentials = channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, uid, _ = struct.unpack("3i", credentials)
        is_owner = uid == os.geteuid()
        if not is_owner and not belongs_to_job(pid, os.getppid(), os.getenv(GATE_VARIABLE)):
            return
        match (request := os.fsdecode(channel.recv(512)))[:1], request[1:]:
            case "S", number if is_owner:
                channel.sendall(
                    b"%d" % bool(signal.sigtimedwait([int(number)], _SIGNAL_WAIT_SECONDS))
                )
            case "A", target if is_owner:
                channel.sendall(b"A" + _hook(int(target), "A", *hook_arguments).encode())
            case "F", _:
                channel.sendall(b"%d" % _first_program.acquire(blocking=False))
            case "G", text:
                cause, _, program = text.partition("\n")
                _tell("gap", f"any calls of {program} are missing: {cause}")
            case "H" | "T", text if text.endswith("!"):
                _tell("gap", f"the calls of process {pid} are missing: offtrace was stopped")
            case "H" | "T" as kind, name:
                if refusal := _refusal(pid, uid):
                    _tell("gap", f"any calls of {name.strip()} are missing: {refusal}")
                else:
                    _tell_outcome(channel, pid, _hook(pid, kind, *hook_arguments))


def _tell_outcome(channel: socket.socket, pid: int, error: str) -> None:
    channel.settimeout(_EXIT_WAIT_SECONDS if error else 0)
    try:
        if not channel.recv(1):
            return  # it was killed at the gate, so it made no call
        error = error or "it got too little CPU time, and ran on without the hooks for a while"
    except (BlockingIOError, TimeoutError):  # it is still waiting
        pass
    if error:
        _tell("failure", f"process {pid} could not be hooked, so its calls are missing: {error}")


def serve(listener: socket.socket, *hook_arguments: str) -> None:
    with contextlib.suppress(OSError):  # raised by the shutdown
        while True:
            channel, _ = listener.accept()
            threading.Thread(target=answer, args=(channel, *hook_arguments)).start()


class _Unused(ModuleType):
    def __getattr__(self, name: str) -> None:
        return None


def main() -> None:
    descriptor, library, *files = sys.argv[1:]
    gc.set_threshold(100_000)
    # Frida's asynchronous API would load asyncio, which takes as long as all the rest.
    sys.modules["frida.aio"] = _Unused("frida.aio")
    import frida

    frida.get_local_device()
    module = ctypes.CDLL(frida._frida.__file__)._handle
    ctypes.CDLL(library).offtrace_remove_timeouts(ctypes.c_void_p(module))
    listener = socket.socket(fileno=int(descriptor))
    recorder = sys.stdin.readline().strip()
    server = threading.Thread(target=serve, args=(listener, *files, recorder))
    server.start()
    # Imported in parallel with the first attach.
    importlib.import_module("offtrace.tracer.recorder.park_frida")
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
