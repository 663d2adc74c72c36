"""Checks whether a process can be hooked, for `attach` and `doctor`. Each refusal has a remedy."""

import os
import re
from pathlib import Path

from offtrace.tracer import agent
from offtrace.tracer.errors import OfftraceError
from offtrace.tracer.recorder import procfs
from offtrace.tracer.recorder.mailbox import Mailbox, job_mailbox, own_mailbox

SCOPE_FILE = Path("/proc/sys/kernel/yama/ptrace_scope")
IDLE_REMEDY = "start the program with `offtrace record --idle`"
_LIBC = re.compile(r"/libc(\.so|-\d)")


def reach(pid: int) -> Mailbox | None:
    """The process's mailbox, or None if it can be given hooks. Raises OfftraceError if neither."""
    try:
        return _reach(pid)
    except (FileNotFoundError, ProcessLookupError):
        raise OfftraceError(f"there is no process {pid}; find the right one with `ps`") from None
    except PermissionError:
        raise OfftraceError(f"cannot attach to process {pid}: {why_forbidden(pid)}") from None


def _reach(pid: int) -> Mailbox | None:
    def refuse(cause: str) -> OfftraceError:
        return OfftraceError(f"cannot attach to process {pid}: {cause}")

    status = procfs.status(pid)
    if int(status["Tgid"]) != pid:
        raise refuse(f"it is a thread; attach to its process, {status['Tgid']}")
    if status["State"][0] in "ZX":
        raise refuse(f"its main thread has ended; if others go on, {IDLE_REMEDY}")
    if pid == os.getpid():
        raise refuse("it is offtrace itself; name the program to record")
    if _is_in_container(pid):
        raise refuse(
            "it is in a container; install offtrace there, and run it with `docker exec` or "
            f"`nsenter --all --target {pid}`"
        )
    if mailbox := job_mailbox(pid) or own_mailbox(pid):
        if not mailbox.is_busy:
            return mailbox
        mailbox.close()
        raise refuse("it is being recorded already; end that recording first")
    if tracer := int(status["TracerPid"]):
        raise refuse(f"a debugger (process {tracer}) is attached to it; detach that first")
    os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))  # needs the same permission as ptrace
    if status["State"][0] == "T":
        raise refuse(f"it is stopped; let it go on with `kill -CONT {pid}`")
    mappings = procfs.mappings(pid)
    if not any("/ld-" in mapping.path for mapping in mappings):
        raise refuse("it is linked statically, so it cannot load the hooks; link it dynamically")
    # Frida would link itself against either copy, and the wrong one crashes the process.
    if sum(each.permissions == "rw-p" and bool(_LIBC.search(each.path)) for each in mappings) > 1:
        raise refuse(f"it has a second C library, from dlmopen or LD_AUDIT; {IDLE_REMEDY}")
    return None


def _is_in_container(pid: int) -> bool:
    """The process must load our agent by its path, and connect to our abstract socket."""
    library = (agent.BUILT / agent.AGENT_LIBRARY).resolve()
    if os.readlink(f"/proc/{pid}/ns/net") != os.readlink("/proc/self/ns/net"):
        return True
    return library.exists() and not Path(f"/proc/{pid}/root{library}").exists()


def yama_refusal() -> str:
    """Why Yama forbids attaching, if it does."""
    scope = int(SCOPE_FILE.read_text()) if SCOPE_FILE.exists() else 0
    if scope >= 3:
        return "kernel.yama.ptrace_scope is 3, which forbids all tracing; lower it and reboot"
    if scope == 0 or os.geteuid() == 0:
        return ""
    return (
        f"kernel.yama.ptrace_scope is {scope}; run offtrace with sudo, or "
        "`sudo sysctl kernel.yama.ptrace_scope=0`" + f", or {IDLE_REMEDY}" * (scope == 1)
    )


def why_forbidden(pid: int) -> str:
    if os.geteuid() not in (0, user := procfs.user_of(pid)):
        return f"it belongs to another user (uid {user}); run offtrace as that user, or with sudo"
    return yama_refusal() or (
        "permission to trace it is denied; in a container add `--cap-add SYS_PTRACE`, and for a "
        "program that is set-uid or forbids tracing use sudo"
    )
