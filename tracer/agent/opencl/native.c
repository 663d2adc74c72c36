/* A native kernel is the program's own code, so what it leaves in its buffers is recorded. */
#include "rules.h"

typedef struct {
    size_t offset, size; /* of its pointer within the arguments; of the buffer */
    uint64_t command;
} Effect;

/* Goes in front of the arguments, which the driver copies for us. */
typedef struct {
    void (*function)(void *);
    size_t arguments_at, count;
    Effect effects[];
} Prefix;

static void run_native(void *block)
{
    Prefix *prefix = block;
    uint8_t *arguments = prefix->arguments_at ? (uint8_t *)block + prefix->arguments_at : NULL;
    void *buffers[prefix->count + 1];
    for (size_t i = 0; i < prefix->count; i++)
        memcpy(&buffers[i], arguments + prefix->effects[i].offset, sizeof *buffers);
    Callback callback = begin_notification(NULL, 0);
    prefix->function(arguments);
    Thread *t = begin_annotation();
    for (size_t i = 0; t && i < prefix->count; i++)
        if (prefix->effects[i].size)
            put_memory(t, "contents", span(buffers[i], prefix->effects[i].size),
                       prefix->effects[i].command);
    if (t)
        end_annotation(t);
    end_callback(callback);
}

/* An invalid call must reach the driver as it is. */
static bool is_well_formed(Thread *t, uint8_t *block, size_t size, unsigned count, void **buffers,
                           void **places)
{
    size_t list_size = count * sizeof *buffers;
    if (!block != !size || !count != !buffers || !count != !places || size > INT32_MAX
        || !readable(t, block, size) || !readable(t, buffers, list_size)
        || !readable(t, places, list_size))
        return false;
    for (unsigned i = 0; i < count; i++) {
        uint8_t *place = places[i];
        if ((buffers[i] && !is_known(buffers[i], KIND_BUFFER)) || place < block
            || place + sizeof(void *) > block + size)
            return false;
    }
    return true;
}

void *reroute_native(Thread *t, void **function, void **block, uint64_t *size, unsigned count,
                     void **buffers, void ***places)
{
    enum { ALIGNMENT = 128 };
    if (!*function || !is_well_formed(t, *block, *size, count, buffers, *places))
        return NULL;
    size_t start = (sizeof(Prefix) + count * sizeof(Effect)) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
    size_t places_at = (start + *size) / ALIGNMENT * ALIGNMENT + ALIGNMENT;
    uint8_t *copy = allocate(places_at + count * sizeof(void *));
    void **new_places = (void **)(copy + places_at);
    Prefix *prefix = (Prefix *)copy;
    *prefix = (Prefix){*function, *block ? start : 0, count};
    if (*block)
        memcpy(copy + start, *block, *size);
    begin_note(t, "native", 1);
    put_text(t, "commands");
    put_array(t, count);
    for (unsigned i = 0; i < count; i++) {
        Effect *effect = &prefix->effects[i];
        effect->offset = (uint8_t *)(*places)[i] - (uint8_t *)*block;
        effect->size = buffers[i] ? ASK(size_t, clGetMemObjectInfo, buffers[i], CL_MEM_SIZE) : 0;
        effect->command = NEXT(t->session->commands);
        new_places[i] = copy + start + effect->offset;
        put_uint(t, effect->command);
        make_room(t);
    }
    *function = run_native;
    *block = copy;
    *size += start;
    *places = count ? new_places : NULL;
    return copy;
}
