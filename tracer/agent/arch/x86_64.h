/* The agent's and the gate's code for x86-64. */
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

enum { PAGE = 4096 };

/* rdtscp waits for earlier loads. Plain rdtsc misorders tight hand-offs between threads. */
static inline uint64_t read_cycle_counter(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtscp" : "=a"(low), "=d"(high) : : "rcx", "memory");
    return (uint64_t)high << 32 | low;
}

/* A third quicker, but it may be read a little before the code that precedes it has run. */
static inline uint64_t read_cycle_counter_unordered(void)
{
    uint32_t low, high;
    __asm__ volatile("rdtsc" : "=a"(low), "=d"(high));
    return (uint64_t)high << 32 | low;
}

/* Takes the address's cache line from other cores, ahead of a store. It cannot fault. */
static inline void prefetch_for_writing(const void *address) { __asm__("prefetchw %a0" : : "p"(address)); }

enum { CACHE_LINE = 64 };

static inline __attribute__((target("avx"))) void stream_lines(uint8_t *to, const uint8_t *from, size_t lines)
{
    typedef long long Half __attribute__((vector_size(CACHE_LINE / 2), aligned(1), may_alias));
    enum { AHEAD = 2048, TO_SECOND_LEVEL = 2 };
    for (; lines--; to += CACHE_LINE, from += CACHE_LINE) {
        __builtin_prefetch(from + AHEAD, 0, TO_SECOND_LEVEL);
        Half first = ((const Half *)from)[0], second = ((const Half *)from)[1];
        __asm__("vmovntdq %1, %0" : "=m"(((Half *)to)[0]) : "x"(first));
        __asm__("vmovntdq %1, %0" : "=m"(((Half *)to)[1]) : "x"(second));
    }
    __asm__ volatile("sfence" : : : "memory");
}

/* memcpy past the caches: it need not fetch the destination, and leaves the program's data cached. */
static inline void copy_uncached(uint8_t *to, const uint8_t *from, size_t size)
{
    size_t before = -(uintptr_t)to % CACHE_LINE, done = 0;
    if (size > before && __builtin_cpu_supports("avx")) {
        size_t lines = (size - before) / CACHE_LINE;
        memcpy(to, from, before);
        stream_lines(to + before, from + before, lines);
        done = before + lines * CACHE_LINE;
    }
    memcpy(to + done, from + done, size - done);
}

/* Returns the negated error number, and leaves the program's errno alone. */
static inline long system_call(long number, long a, long b, long c, long d)
{
    register long fourth __asm__("r10") = d;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(fourth)
                     : "rcx", "r11", "memory");
    return number;
}

/* glibc has `gettid` only from 2.30 on. */
static inline int thread_id(void) { return system_call(SYS_gettid, 0, 0, 0, 0); }

/* Defines `name`, which stands in for a function of any signature. It calls
 *     void *decide(void *first_argument, void *return_address, long number)
 * and jumps to the result with the arguments and the return address as they were. */
#define DETOUR(name, decide)                                                                \
    __asm__(".pushsection .text\n"                                                          \
            ".type " #name ", @function\n" #name ":\n"                                      \
            "  endbr64\n"                                                                   \
            "  push %rax; push %rdi; push %rsi; push %rdx; push %rcx; push %r8; push %r9\n" \
            "  sub $128, %rsp\n"                                                            \
            "  .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n  movups %xmm\\n, 16 * \\n(%rsp)\n  .endr\n" \
            "  mov 184(%rsp), %rsi\n"                                                       \
            "  mov %r11, %rdx\n"                                                            \
            "  call " #decide "\n"                                                          \
            "  mov %rax, %r11\n"                                                            \
            "  .irp n, 0, 1, 2, 3, 4, 5, 6, 7\n  movups 16 * \\n(%rsp), %xmm\\n\n  .endr\n" \
            "  add $128, %rsp\n"                                                            \
            "  pop %r9; pop %r8; pop %rcx; pop %rdx; pop %rsi; pop %rdi; pop %rax\n"        \
            "  jmp *%r11\n"                                                                 \
            ".popsection\n")

enum { NUMBERED_ENTRY_BYTES = 16, NUMBERED_ENTRY_COUNT = 1024 };

/* Defines `name`, a row of entry points that each reach `detour` with their own number. */
#define NUMBERED_ENTRIES(name, detour)                 \
    __asm__(".pushsection .text\n"                     \
            ".balign 16\n" #name ":\n"                 \
            ".set number, 0\n"                         \
            ".rept 1024\n"                             \
            "  endbr64\n"                              \
            "  mov $number, %r11d\n"                   \
            "  jmp " #detour "\n"                      \
            "  .balign 16\n"                           \
            "  .set number, number + 1\n"              \
            ".endr\n"                                  \
            ".popsection\n")
