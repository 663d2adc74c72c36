/* The floating-point mode of x86-64. */
#pragma once
#include <stdint.h>

/* Rounding, denormals and traps, laid out as glibc's femode_t. */
static inline uint64_t read_float_mode(void)
{
    enum { EXCEPTION_FLAGS = 0x3f };
    uint16_t x87;
    __asm__ volatile("fnstcw %0" : "=m"(x87));
    return (uint64_t)(__builtin_ia32_stmxcsr() & ~EXCEPTION_FLAGS) << 32 | x87;
}
