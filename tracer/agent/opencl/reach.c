/* Finds the allocations that a launch can reach.
 *
 * It reaches some directly: by a pointer argument, a pointer inside a struct that is passed by value,
 * or a list from clSetKernelExecInfo. Through stored pointers it can reach only the exposed ones,
 * whose address has been seen in data on its way to the device.
 */
#include "rules.h"

static Allocation **exposed;
static size_t exposed_count;

void expose(Allocation *a)
{
    if (a->exposed_at)
        return;
    exposed = with_room(exposed, exposed_count, sizeof *exposed);
    exposed[exposed_count++] = a;
    a->exposed_at = exposed_count;
}

void unexpose(Allocation *a)
{
    if (!a->exposed_at)
        return;
    Allocation *last = exposed[--exposed_count];
    exposed[a->exposed_at - 1] = last;
    last->exposed_at = a->exposed_at;
    a->exposed_at = 0;
}

static uintptr_t word_at(const uint8_t *bytes)
{
    uintptr_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static void find_in_row(const uint8_t *row, size_t size)
{
    uintptr_t known = 0, known_size = 0;
    for (size_t at = 0; at + sizeof known <= size; at += sizeof known) {
        uintptr_t word = word_at(row + at);
        if (!may_be_pointer(word) || word - known < known_size)
            continue;
        lock_state();
        Allocation *a = find_pointee((void *)word);
        if (a) {
            expose(a);
            known = (uintptr_t)a->start;
            known_size = a->size;
        }
        unlock_state();
    }
}

void find_pointers(Thread *t, Region data)
{
    /* A whole recording has all device memory anyway. */
    bool matters = LOAD(host_visible_count) || t->session->mid_run || t->session->keep_outputs;
    if (!matters || t->session->calls_only || !has_allocations())
        return;
    for (size_t slice = 0; slice < data.slices; slice++)
        for (size_t row = 0; row < data.rows; row++)
            find_in_row(data.start + slice * data.slice_pitch + row * data.row_pitch, data.width);
}

static uint64_t visit; /* guarded by the state lock, which the next two functions need */

static void add(Reach *reach, Allocation *a, bool is_direct)
{
    if (!a || a->visited == visit)
        return;
    a->visited = visit;
    if (is_host_visible(a))
        expose(a); /* the kernel may store its address */
    reach->each = with_room(reach->each, reach->count, sizeof *a);
    reach->each[reach->count] = *a;
    reach->each[reach->count++].is_direct = is_direct;
}

static void add_pointees(Reach *reach, Argument *argument)
{
    size_t size = argument->form == VALUE || argument->form == POINTER ? argument->size : 0;
    for (size_t at = 0; at + sizeof(void *) <= size; at += sizeof(void *)) {
        uintptr_t word = word_at((uint8_t *)bytes_of(argument) + at);
        if (may_be_pointer(word))
            add(reach, find_pointee((void *)word), true);
    }
}

bool extend_reach(Reach *reach, void *kernel, bool follows_stored_pointers)
{
    if (!has_allocations())
        return false;
    KernelState *state = kernel_state(kernel);
    state->context = state->context ?: ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_CONTEXT);
    size_t count = reach->count;
    lock_state();
    visit++;
    for (size_t i = 0; i < count; i++) {
        Allocation *a = find_pointee(reach->each[i].start);
        if (a)
            a->visited = visit;
    }
    for (unsigned index = 0; !count && index < state->count; index++)
        add_pointees(reach, &state->arguments[index]);
    for (unsigned list = 0; !count && list < POINTER_LISTS; list++)
        add_pointees(reach, &state->settings[list]);
    for (size_t i = 0; follows_stored_pointers && i < exposed_count; i++)
        if (exposed[i]->context == state->context)
            add(reach, exposed[i], false);
    unlock_state();
    return reach->count > count;
}
