/* On a CPU, host code can use device USM directly, and oneMKL does: its routines run as host tasks.
 *
 * So each command that uses such memory is waited for, and the memory is hashed after it and before
 * the next. What has changed in between becomes a synthetic write. Once the host is known to do that,
 * it may read results directly too, so each launch's are read back.
 *
 * All of this runs inside `begin_snapshot`, which keeps other threads from freeing the memory.
 */
#include "rules.h"

enum { CHUNK = 1 << 16, UNKNOWN = 0 };

typedef struct Watch {
    uint64_t epoch;    /* of the hashes */
    unsigned users;    /* commands that may be changing it */
    bool is_blank;     /* no command has used it, so a replay has poison there */
    uint64_t hashes[]; /* of each chunk */
} Watch;

bool has_cpu_usm;
static bool host_writes;

static uint64_t hash_chunk(const Allocation *a, size_t chunk)
{
    return hash_memory(a->start + chunk * CHUNK, LESSER(a->size - chunk * CHUNK, CHUNK)) | 1;
}

static size_t first_chunk(const Allocation *a, Use use) { return (use.start - a->start) / CHUNK; }

static size_t end_chunk(const Allocation *a, Use use)
{
    return (LESSER(use.start - a->start + use.size, a->size) + CHUNK - 1) / CHUNK;
}

static Use all_of(const Allocation *a) { return (Use){a->start, a->size, false}; }

/* Says whether any hash has changed. */
static bool rehash(const Allocation *a, Use use, bool is_settled)
{
    bool changed = false;
    for (size_t chunk = first_chunk(a, use); chunk < end_chunk(a, use); chunk++) {
        uint64_t hash = is_settled ? hash_chunk(a, chunk) : UNKNOWN;
        changed |= hash != a->watch->hashes[chunk];
        a->watch->hashes[chunk] = hash;
    }
    return changed && is_settled;
}

void watch_if_on_cpu(Thread *t, Allocation *a)
{
    if (a->kind != DEVICE_USM || !(ASK(uint64_t, clGetDeviceInfo, a->device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU))
        return;
    STORE(has_cpu_usm, true);
    a->watch = allocate(sizeof(Watch) + end_chunk(a, all_of(a)) * sizeof(uint64_t));
    if (!t || t->session->calls_only)
        return;
    *a->watch = (Watch){.epoch = LOAD(contents_epoch), .is_blank = true};
    rehash(a, all_of(a), true);
}

static void save(Thread *t, const Place *place, const Allocation *a, size_t first, size_t end)
{
    Extent extent = {NULL, (size_t)a->start + first * CHUNK, LESSER(end * CHUNK, a->size) - first * CHUNK};
    if (first < end && !snapshot_extent(t, place, SAVE, extent))
        put_gap(t, "the host wrote the device memory at %p, which could not be read", a->start);
}

static void save_changes(Thread *t, const Place *place, const Allocation *a, Use use, bool is_overwritten)
{
    Watch *watch = a->watch;
    size_t run = first_chunk(a, use), end = end_chunk(a, use);
    for (size_t chunk = run; chunk < end; chunk++) {
        uint64_t hash = watch->hashes[chunk] == UNKNOWN ? UNKNOWN : hash_chunk(a, chunk);
        if (hash != watch->hashes[chunk]) {
            watch->hashes[chunk] = hash;
            host_writes = true;
        } else if (!watch->is_blank) {
            save(t, place, a, run, chunk);
            run = chunk + 1;
        }
    }
    /* The host may have written the very bytes that the allocator left there. */
    if (!watch->is_blank)
        save(t, place, a, run, end);
    else if (host_writes && !(is_overwritten && use.size == a->size))
        save(t, place, a, 0, end_chunk(a, all_of(a)));
}

static void add_use(Thread *t, const Place *place, Uses *uses, Use use, bool is_overwritten)
{
    Allocation a = allocation_at(use.start);
    if (!a.watch)
        return;
    if (!a.watch->users++ && a.watch->epoch == LOAD(contents_epoch) && !may_be_held_back())
        save_changes(t, place, &a, use, is_overwritten);
    a.watch->is_blank = false;
    uses->each = with_room(uses->each, uses->count, sizeof use);
    uses->each[uses->count++] = use;
}

static bool is_watching(const Thread *t)
{
    return !is_synthetic(t) && !t->nesting.in_runtime && !t->session->calls_only && !selects_kernels();
}

Uses begin_launch_uses(Thread *t, const Place *place, void *kernel)
{
    Uses uses = {0};
    Reach reach = {0};
    if (!is_watching(t) || !known_kernel(kernel))
        return uses;
    begin_snapshot();
    bool is_indirect = has_indirect_access(known_kernel(kernel));
    for (size_t i = 0; i < reach.count || extend_reach(&reach, kernel, is_indirect); i++)
        add_use(t, place, &uses, all_of(&reach.each[i]), false);
    end_snapshot();
    free(reach.each);
    return uses;
}

Uses begin_transfer_uses(Thread *t, const Place *place, void *source, void *target, size_t size)
{
    Uses uses = {0};
    if (!LOAD(has_cpu_usm) || !is_watching(t))
        return uses;
    begin_snapshot();
    add_use(t, place, &uses, (Use){source, size, false}, false);
    add_use(t, place, &uses, (Use){target, size, false}, true);
    end_snapshot();
    return uses;
}

void end_uses(Uses *uses, const Command *command, int32_t status)
{
    bool is_settled = !may_be_held_back() && (status || await_event(command->queue, *command->event) <= CL_COMPLETE);
    uint64_t epoch = LOAD(contents_epoch);
    begin_snapshot();
    for (Use *use = uses->each; use < uses->each + uses->count; use++) {
        Allocation a = allocation_at(use->start);
        if (!a.watch || !a.watch->users) /* another thread has freed it */
            continue;
        a.watch->users--;
        use->is_changed = rehash(&a, a.watch->epoch == epoch ? *use : all_of(&a), is_settled);
        a.watch->epoch = epoch;
    }
    end_snapshot();
}

void check_uses(Thread *t, void *queue, const Uses *uses)
{
    t->writing = true;
    begin_snapshot();
    for (const Use *use = uses->each; host_writes && use < uses->each + uses->count; use++)
        if (use->is_changed && allocation_at(use->start).size == use->size)
            snapshot_extent(t, &(Place){.queue = queue}, CHECK, (Extent){NULL, (size_t)use->start, use->size});
    end_snapshot();
    t->writing = false;
}
