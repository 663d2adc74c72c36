/* Finds the library and the unwinding rule of a return address.
 *
 * libgcc interprets the unwinding tables. Its own stack walk is not used: that follows pointers
 * unchecked, so wrong tables or a damaged stack would crash the program. */
#pragma once
#include "arch/frames.h"

typedef struct Module {
    struct Module *next;
    uintptr_t bias, start, end;
    const uint8_t *frame_index; /* .eh_frame_hdr */
    char *path;
    char build_id[2 * 32 + 1]; /* in hexadecimal */
    bool is_agent, is_unloaded;
} Module;

typedef struct {
    FrameRule rule;
    const Module *module; /* NULL for generated code */
} ReturnSite;

/* Changes when a library is unloaded, since its addresses may then be reused. */
extern uint64_t code_generation;

const ReturnSite *find_return_site(uintptr_t pc);

/* walks.c. `r` must come from CALLERS_REGISTERS. */
uint64_t hash_native_frames(Thread *t, Registers r);
