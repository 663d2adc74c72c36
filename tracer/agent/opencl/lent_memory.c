/* Hashes the program's memory behind CL_MEM_USE_HOST_PTR buffers. If it differs between two moments
 * at which no command was using the buffer, the host has changed it without a map. */
#include "rules.h"

enum { PARTS = 64, MOST_RECENT = 16, WAITS_AFTER_USE = 8 };

typedef struct {
    uint64_t object;
    Region region;
    unsigned waits_left;
} Lent;

static Lent recent[MOST_RECENT];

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

void digest_lent(Thread *t, void *memory)
{
    if (!is_known(memory, KIND_BUFFER))
        return;
    void *root = root_of(memory), *start = ASK(void *, clGetMemObjectInfo, root, CL_MEM_HOST_PTR);
    if (!start || !(ASK(uint64_t, clGetMemObjectInfo, root, CL_MEM_FLAGS) & CL_MEM_USE_HOST_PTR))
        return;
    Region region = span(start, ASK(size_t, clGetMemObjectInfo, root, CL_MEM_SIZE));
    Lent lent = {id_of(root, KIND_BUFFER), region, WAITS_AFTER_USE}, *slot = recent;
    put_digests(t, lent);
    lock_state();
    for (Lent *each = recent; each < recent + MOST_RECENT && slot->object != lent.object; each++)
        slot = each->object == lent.object || each->waits_left < slot->waits_left ? each : slot;
    *slot = lent;
    unlock_state();
}

void digest_lent_arguments(Thread *t, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    for (unsigned i = 0; state && i < state->count; i++) {
        Argument *argument = &state->arguments[i];
        bool is_word = argument->form == VALUE && argument->size == sizeof(void *);
        Object *object = is_word && argument->word ? find_object(argument->word) : NULL;
        if (object && takes_handle(kernel, i, object))
            digest_lent(t, argument->word);
    }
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
