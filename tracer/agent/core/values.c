#include "agent.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The kernel reads the signal set before it rejects the operation, so this changes nothing. */
static bool page_is_readable(uintptr_t page)
{
    return page && system_call(SYS_rt_sigprocmask, -1, page * PAGE, 0, 8) != -EFAULT;
}

bool is_mapped(const void *address) { return page_is_readable((uintptr_t)address / PAGE); }

/* Has the kernel add zero to the word, which fails if it is read-only. */
bool is_writable(void *address)
{
    int unused = 0;
    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, (uintptr_t)address & -4,
                   FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

/* Checks many pages with one system call. It also fails for a device's memory, and before Linux 5.14. */
static bool pages_can_be_loaded(uintptr_t first, uintptr_t count)
{
    enum { POPULATE_READ = 22 };
    return system_call(SYS_madvise, first * PAGE, count * PAGE, POPULATE_READ, 0) == 0;
}

bool probe_pages(Thread *t, const void *start, size_t size)
{
    uintptr_t last;
    if (!size)
        return true;
    if (__builtin_add_overflow((uintptr_t)start, size - 1, &last))
        return false;
    uintptr_t first = (uintptr_t)start / PAGE;
    if (size > 4 * PAGE && pages_can_be_loaded(first, last / PAGE - first + 1))
        return true;
    bool trust_known = size <= PAGE;
    for (uintptr_t page = first; page <= last / PAGE; page++) {
        uintptr_t *known = &t->known_pages[page % KNOWN_PAGES];
        if (trust_known && *known == page + 1)
            continue;
        if (!page_is_readable(page))
            return false;
        if (trust_known)
            *known = page + 1;
    }
    return true;
}

ptrdiff_t readable_length(Thread *t, const char *string, size_t limit)
{
    if (limit)
        return limit <= INT32_MAX && readable(t, string, limit) ? (ptrdiff_t)limit : -1;
    for (const char *at = string;;) {
        size_t rest_of_page = PAGE - (uintptr_t)at % PAGE;
        if (!readable(t, at, 1))
            return -1;
        size_t length = strnlen(at, rest_of_page);
        at += length;
        if (length < rest_of_page)
            return at - string;
    }
}

void put_string(Thread *t, const char *text, size_t length)
{
    if (length < 32)
        put_byte(t, 0xa0 + length);
    else
        put_tagged(t, 0xdb, length, 4);
    put_raw(t, text, length);
}

void put_program_string(Thread *t, const char *string, size_t limit)
{
    ptrdiff_t length = string ? readable_length(t, string, limit) : 0;
    if (!string)
        put_nil(t);
    else if (length < 0)
        put_bool(t, false);
    else
        put_string(t, string, strnlen(string, length));
}

void put_program_data(Thread *t, const void *data, size_t size)
{
    if (!data)
        put_nil(t);
    else if (size > INT32_MAX || !readable(t, data, size))
        put_bool(t, false);
    else
        put_region_data(t, span(data, size));
}

void put_properties(Thread *t, const uint64_t *list)
{
    enum { MOST_WORDS = 2048 };
    size_t count = 0;
    if (!can_follow(t, list, 1, sizeof *list))
        return;
    while (count < MOST_WORDS && readable(t, list + count, 2 * sizeof *list) && list[count])
        count += 2;
    put_array(t, count);
    for (size_t i = 0; i < count; i++) {
        put_uint(t, list[i]);
        make_room(t);
    }
}

void put_gap(Thread *t, const char *format, ...)
{
    char reason[512];
    va_list values;
    va_start(values, format);
    vsnprintf(reason, sizeof reason, format, values);
    va_end(values);
    begin_fact(t, "gap", 1);
    key_text(t, "text", reason);
}
