/* Hashes the program's memory behind CL_MEM_USE_HOST_PTR buffers. If it differs between two moments
 * at which no command was using the buffer, the host has changed it without a map. */
#include "rules.h"

#include "word_map.h"

enum { PARTS = 64, MOST_RECENT = 16, WAITS_AFTER_USE = 8 };

typedef struct {
    uint64_t object;
    Region region;
    unsigned waits_left;
} Lent;

static Lent recent[MOST_RECENT];
static WordMap by_buffer; /* by id, for sub-buffers too */

/* A child numbers its objects anew. */
static void forget_all(void)
{
    by_buffer = (WordMap){0};
    memset(recent, 0, sizeof recent);
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

/* In parts, so that a replay can tell whether a kernel uses what changed. */
static void put_digests(Thread *t, Lent lent)
{
    uint64_t hashes[PARTS];
    size_t size = lent.region.width, part = (size + PARTS - 1) / PARTS, count = 0;
    part += -part % 4;
    for (size_t at = 0; at < size; at += part)
        if (!hash_host_memory(span(lent.region.start + at, LESSER(part, size - at)), &hashes[count++]))
            return;
    begin_note(t, "lent", 3);
    key_uint(t, "object", lent.object);
    key_uint(t, "part", part);
    put_text(t, "hashes");
    put_tagged(t, 0xc5, count * sizeof *hashes, 2);
    put_raw(t, hashes, count * sizeof *hashes);
}

/* The driver is never asked about a buffer, since a faulty program may have released it. */
static const Lent *lent_behind(const void *memory)
{
    Object *object = memory ? find_object(memory) : NULL;
    return object && has_number(object) ? (Lent *)find_word(&by_buffer, object->id) : NULL;
}

static void remember(void *buffer, const Lent *lent)
{
    uint64_t id = id_of(buffer, KIND_BUFFER);
    lock_state();
    put_word(&by_buffer, id, (uintptr_t)lent);
    unlock_state();
}

void add_lent(Thread *t, void *buffer, Region region)
{
    Lent *lent = allocate(sizeof *lent);
    *lent = (Lent){id_of(buffer, KIND_BUFFER), region, WAITS_AFTER_USE};
    remember(buffer, lent);
    digest_lent(t, buffer);
}

void add_part_of_lent(void *sub_buffer, void *parent)
{
    if (lent_behind(parent))
        remember(sub_buffer, lent_behind(parent));
}

void digest_lent(Thread *t, void *memory)
{
    const Lent *lent = lent_behind(memory);
    if (!lent)
        return;
    put_digests(t, *lent);
    lock_state();
    Lent *slot = recent;
    for (Lent *each = recent; each < recent + MOST_RECENT && slot->object != lent->object; each++)
        slot = each->object == lent->object || each->waits_left < slot->waits_left ? each : slot;
    *slot = *lent;
    unlock_state();
}

void digest_lent_arguments(Thread *t, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    for (unsigned i = 0; state && i < state->count; i++)
        if (state->arguments[i].form == VALUE && state->arguments[i].size == sizeof(void *))
            digest_lent(t, state->arguments[i].word);
}

void digest_recent_lent(Thread *t)
{
    lock_state();
    for (Lent *each = recent; each < recent + MOST_RECENT; each++) {
        if (each->waits_left) {
            each->waits_left--;
            put_digests(t, *each);
        }
    }
    unlock_state();
}
