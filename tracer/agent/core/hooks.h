/* Pairs real functions with wrappers. A process can hold several copies of one function, in two
 * loaders or in two drivers, so each function has a few slots, with a wrapper for each. */
#pragma once

typedef struct {
    const char *name;
    void *const *wrappers; /* one for each slot */
} Hookable;

typedef struct {
    void *target; /* the address that the program knows */
    void *real;   /* what runs the original code */
} Slot;

extern const Hookable hookables[FUNCTION_COUNT]; /* generated */
extern Slot slots[FUNCTION_COUNT][SLOTS];

/* Any copy of the function, for the capture rules' own queries. */
static inline void *any_real(unsigned function)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[function][slot].real)
            return slots[function][slot].real;
    return NULL;
}

/* A library was in use before it was hooked, so not all that it has made has been seen. */
extern bool hooked_late;

/* Records which of a library's functions are hooked, as names with spaces between them. `gap` says
 * what could not be hooked. Either may be empty. */
EXPORTED void offtrace_announce(const char *path, const char *hooked, const char *gap);

/* Takes a slot for the target and gives its wrapper, or NULL if none is left. */
EXPORTED void *offtrace_reserve(unsigned function, void *target);

/* Repeats those announcements for a new session. */
void announce_all(void);

/* What to give a program that asked for a function by name, so that its calls are seen.
 * `t` is NULL if the call that asked is not being recorded. A query may go unrecorded with no harm. */
void *wrap_by_address(Thread *t, const char *name, void *target, bool is_query);
/* The calls so far of functions that no table knows, other than queries. */
extern uint64_t unknown_calls;
