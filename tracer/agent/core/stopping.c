#include "agent.h"
#include "nans.h"

enum { PLACES = 1024 };

/* True for the first cause only. */
static bool stop(Thread *t, unsigned cause)
{
    Session *s = t->session;
    if (!LOAD(s->active) || !__sync_bool_compare_and_swap(&s->stopped_on, 0, cause))
        return false;
    s->active = s->armed = 0;
    ring_doorbell(s);
    return true;
}

void saw_failure(Thread *t, unsigned function, int32_t status)
{
    if (is_synthetic(t) || t->nesting.in_runtime || is_probe(function, status) || !stop(t, STOP_ON_ERROR))
        return;
    char text[160];
    snprintf(text, sizeof text, "%s failed with status %d", hookables[function].name, status);
    begin_fact(t, "stop", 2);
    key_text(t, "cause", "error");
    key_text(t, "text", text);
}

/* What earlier read-backs of one size to one address were like. Races only blur a hint. */
typedef struct {
    uint64_t key;
    Elements held;
    uint32_t nan_in; /* the last segment that saw one */
} Place;

static Place *place_of(const void *address, size_t size)
{
    static Place places[PLACES];
    uint64_t key = hash_bytes((uintptr_t[]){(uintptr_t)address, size}, 2 * sizeof(uintptr_t));
    Place *place = &places[(key >> 20) % PLACES];
    if (place->key != key)
        *place = (Place){.key = key};
    return place;
}

/* The program may not see this NaN until much later, so the recorder keeps the segment that made
 * it. The first such segment has its own slot, and later ones take turns in the others. */
static void keep_origin(Thread *t, Place *place)
{
    Session *s = t->session;
    uint32_t segment = segment_number(), origin = t->ends_segment ? segment : segment - 1;
    bool is_new = !place->nan_in || segment - place->nan_in > 1;
    place->nan_in = segment;
    for (unsigned slot = 0; slot < NAN_SEGMENTS; slot++)
        is_new &= s->nan_segments[slot] != origin;
    if (is_new && origin) {
        uint32_t earlier = NEXT(s->nan_origins) - 1;
        s->nan_segments[earlier ? 1 + earlier % (NAN_SEGMENTS - 1) : 0] = origin;
    }
}

void look_for_nan(Thread *t, const void *data, size_t size, bool to_snapshot)
{
    if (to_snapshot && !rolls(t))
        return;
    /* Programs and snapshots often read into new memory each time, so the size is a second hint. */
    Place *alike = place_of(NULL, size), *place = to_snapshot ? alike : place_of(data, size);
    Nan nan = find_nan(data, size, t->declared, place->held ?: alike->held);
    if (!nan.type) {
        Elements held = guess_elements(data, size);
        place->held = held ?: place->held;
        alike->held = held ?: alike->held;
    } else if (to_snapshot) {
        keep_origin(t, place);
    } else if (stop(t, STOP_ON_NAN)) {
        char text[160];
        snprintf(text, sizeof text, "a NaN came back, in %s element %zu of %zu",
                 nan.type == FLOATS ? "float32" : "float64", nan.element, size / (nan.type == FLOATS ? 4 : 8));
        begin_fact(t, "stop", 2);
        key_text(t, "cause", "nan");
        key_text(t, "text", text);
    }
}
