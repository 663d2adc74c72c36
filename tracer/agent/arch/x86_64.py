"""What the recorder needs to know about x86-64."""

import ctypes

MACHINE = "x86_64"
CYCLE_COUNTER = "tsc"  # its name as a clock source
PATCHED_BYTES = 32  # a landing pad and a long jump, rounded up to whole instructions
SYSTEM_CALL = b"\x0f\x05"
EXTENDED_REGISTERS = 0x202  # ptrace's number for the floating-point and vector registers

SYS_PAUSE, SYS_FUTEX = 34, 202
SLEEPING_CALLS = (7, SYS_FUTEX, 219, 271)  # poll, futex, restart_syscall, ppoll
MEMORY_CALLS = (9, 10, 11, 12, 25, 28)  # mmap, mprotect, munmap, brk, mremap, madvise

_RED_ZONE_BYTES = 128


class Registers(ctypes.Structure):
    _fields_ = (
        ("r15_to_r8", ctypes.c_int64 * 10),
        ("result", ctypes.c_int64),  # rax
        ("rcx_and_rdx", ctypes.c_int64 * 2),
        ("second_argument", ctypes.c_int64),
        ("first_argument", ctypes.c_int64),
        ("system_call", ctypes.c_int64),  # the one that the thread is in, or -1
        ("pc", ctypes.c_uint64),
        ("cs_and_flags", ctypes.c_int64 * 2),
        ("rsp", ctypes.c_uint64),
        ("segments", ctypes.c_int64 * 7),
    )

    def jump(self, address: int, system_call: int) -> None:
        """As if called. If `SYSTEM_CALL` is at that address, it makes this call."""
        self.pc, self.result, self.system_call = address, system_call, -1
        self.rsp: int = (self.rsp - _RED_ZONE_BYTES & ~15) - 8
