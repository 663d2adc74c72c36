#include "agent.h"
#include "pausing.h"

#include <stdio.h>

Slot slots[FUNCTION_COUNT][SLOTS];

bool hooked_late;

EXPORTED void offtrace_hooked_late(void) { hooked_late = true; }

static int find_slot(unsigned function, const void *target)
{
    for (int slot = 0; slot < SLOTS; slot++)
        if (slots[function][slot].target == target)
            return slot;
    return -1;
}

/* Takes a slot and returns its wrapper, or NULL if none is left. Until `offtrace_bind`,
 * the wrapper calls the target. */
EXPORTED void *offtrace_reserve(unsigned function, void *target)
{
    lock_state();
    int slot = find_slot(function, NULL);
    if (slot >= 0)
        slots[function][slot] = (Slot){target, target};
    unlock_state();
    return slot < 0 ? NULL : hookables[function].wrappers[slot];
}

/* Sets the address that runs the target's original code. NULL frees the slot. */
EXPORTED void offtrace_bind(unsigned function, void *target, void *real)
{
    int slot = find_slot(function, target);
    if (slot >= 0)
        slots[function][slot] = (Slot){real ? target : NULL, real};
}

/* The function that this thread's runtime is executing, or -1. */
EXPORTED int offtrace_enclosing_function(void)
{
    return this_thread && this_thread->nesting.in_runtime ? this_thread->nesting.function : -1;
}

static void put_hooked(Thread *t, const char *library, const char *names)
{
    begin_fact(t, "hooked", 2);
    key_text(t, "library", library);
    key_text(t, "functions", names);
}

Thread *open_annotation(void)
{
    Thread *t = this_thread;
    if ((!t || t->session != session) && !(t = claim_ring()))
        return NULL;
    if (rolls(t) && !t->is_busy && !t->writing)
        follow_segment(t);
    t->writing = true;
    return t;
}

Thread *begin_annotation(void) { return session->active ? open_annotation() : NULL; }

typedef struct Library {
    struct Library *next;
    char *path, *hooked, *gap;
} Library;

static Library *libraries;

static void announce(const Library *library)
{
    Callback callback = begin_callback();
    Thread *t = session->listening ? open_annotation() : NULL;
    if (t) {
        if (*library->hooked)
            put_hooked(t, library->path, library->hooked);
        if (*library->gap)
            put_gap(t, "%s", library->gap);
        end_annotation(t);
    }
    end_callback(callback);
}

EXPORTED void offtrace_announce(const char *path, const char *hooked, const char *gap)
{
    lock_state();
    Library *library = libraries;
    while (library && (strcmp(library->path, path) != 0 || strcmp(library->hooked, hooked) != 0))
        library = library->next;
    if (!library) {
        library = allocate(sizeof *library);
        *library = (Library){libraries, strdup(path), strdup(hooked), strdup(gap)};
        STORE(libraries, library);
    }
    unlock_state();
    announce(library);
}

void announce_all(void)
{
    for (Library *library = LOAD(libraries); library; library = library->next)
        announce(library);
}

void end_annotation(Thread *t)
{
    if (t->flags & HAS_NOTES)
        publish(t, (Head){.time = now_ns(t->session), .flags = ANNOTATION});
    if (rolls(t))
        count_bytes(t);
    t->writing = false;
}

Callback begin_callback(void)
{
    Callback callback = {.thread = this_thread};
    callback_depth++;
    if (callback.thread && callback.thread->writing) {
        callback.interrupted = callback.thread;
        callback.thread = this_thread = callback.interrupted->spare;
    }
    if (callback.thread) {
        callback.was_in_runtime = callback.thread->nesting.in_runtime;
        callback.thread->nesting.in_runtime = false;
    }
    return callback;
}

void end_callback(Callback callback)
{
    callback_depth--;
    if (callback.thread)
        callback.thread->nesting.in_runtime = callback.was_in_runtime;
    if (callback.interrupted) {
        callback.interrupted->spare = this_thread;
        this_thread = callback.interrupted;
    }
}

/* Functions that no table knows. Their calls can be noticed, but not recorded. */
static struct {
    char *name;
    void *target;
    bool is_query;
} unknown[NUMBERED_ENTRY_COUNT];

uint64_t unknown_calls;

__attribute__((used)) static void *notice_unknown_call(void *argument, void *caller, long number)
{
    (void)argument, (void)caller;
    if (unknown[number].is_query)
        return unknown[number].target;
    NEXT(unknown_calls);
    Thread *t = is_programs_call(NULL) ? begin_annotation() : NULL;
    if (t) {
        put_gap(t, "the program called %s, which offtrace does not know", unknown[number].name);
        end_annotation(t);
    }
    return unknown[number].target;
}

DETOUR(unknown_detour, notice_unknown_call);
NUMBERED_ENTRIES(unknown_entries, unknown_detour);
extern char unknown_entries[] __attribute__((visibility("hidden")));

static void *wrap_unknown(Thread *t, const char *name, void *target, bool is_query)
{
    if (t) {
        begin_fact(t, "unknown function", 1);
        key_text(t, "name", name);
    }
    for (int number = 0; number < NUMBERED_ENTRY_COUNT; number++) {
        if (!unknown[number].name) {
            unknown[number].name = strdup(name);
            unknown[number].target = target;
            unknown[number].is_query = is_query;
        }
        if (unknown[number].target == target && strcmp(unknown[number].name, name) == 0)
            return unknown_entries + number * NUMBERED_ENTRY_BYTES;
    }
    return NULL;
}

/* Like `offtrace_reserve` and `offtrace_bind`, for an export that no table knows. */
EXPORTED void *offtrace_reserve_unknown(const char *name, void *target)
{
    lock_state();
    void *wrapper = wrap_unknown(NULL, name, target, false);
    unlock_state();
    return wrapper;
}

EXPORTED void offtrace_bind_unknown(char *wrapper, void *real)
{
    unknown[(wrapper - unknown_entries) / NUMBERED_ENTRY_BYTES].target = real;
}

static void *wrap_known(Thread *t, unsigned function, void *target)
{
    int slot = find_slot(function, target);
    if (slot >= 0) /* patched already, or handed out before */
        return slots[function][slot].real == target ? hookables[function].wrappers[slot] : target;
    void *wrapper = offtrace_reserve(function, target);
    if (wrapper && t)
        put_hooked(t, "", hookables[function].name);
    return wrapper;
}

void *wrap_by_address(Thread *t, const char *name, void *target, bool is_query)
{
    /* A runtime that looks up its own functions is not the program. */
    if (!target || (this_thread && this_thread->nesting.in_runtime))
        return target;
    unsigned function = 0;
    while (function < FUNCTION_COUNT && strcmp(hookables[function].name, name) != 0)
        function++;
    lock_state();
    void *wrapper = function < FUNCTION_COUNT ? wrap_known(t, function, target)
                                              : wrap_unknown(t, name, target, is_query);
    unlock_state();
    if (!wrapper && t)
        put_gap(t, "calls to %s may be missing: no wrapper was left for it", name);
    return wrapper ? wrapper : target;
}
