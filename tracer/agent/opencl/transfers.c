/* Captures the host's side of reads, writes and maps. Only accepted calls get here, so their
 * sizes are true. Coarse SVM is the device's memory, and is seen only while it is mapped. */
#include "rules.h"

typedef struct Mapping {
    struct Mapping *next;
    void *owner; /* NULL for SVM */
    void *root;  /* of the owner, where a snapshot may ask */
    Region region;
    bool writable;
    uint64_t segment;
} Mapping;

static Mapping *mappings;

/* While coarse SVM is mapped for writing, the host changes it with no call. */
static bool is_on_device(Thread *t, Region region)
{
    if (!is_coarse_svm(region.start))
        return false;
    bool is_mapped = false;
    lock_state();
    for (Mapping *m = mappings; m && !is_mapped; m = m->next)
        is_mapped = !m->owner && m->writable && m->segment == t->segment
                    && m->region.start <= region.start && end_of(region) <= end_of(m->region);
    unlock_state();
    return !is_mapped || is_synthetic(t);
}

bool can_capture(Thread *t, const void *address)
{
    if (allocation_at(address).size || readable(t, address, 1))
        return true;
    put_gap(t, "a command uses device memory that no recorded call allocated");
    return false;
}

static void put_input(Thread *t, Region region, bool was_copied)
{
    put_transferred(t, "input", region, was_copied);
    find_pointers(t, region);
    forget_hash(region.start, false);
}

void capture_initial(Thread *t, Region region)
{
    if (!is_on_device(t, region))
        put_input(t, region, false);
    forget_hash(region.start, true);
}

void capture_write(Thread *t, const Command *command, Region region)
{
    if (is_on_device(t, region))
        return;
    if (is_synthetic(t) && !command->blocking) {
        follow(t, command, AWAIT_CONTENTS, region, 0);
        expose_all(); /* the pointers in it cannot be seen yet */
        return;
    }
    put_input(t, region, command->blocking);
    if (!command->blocking && may_be_held_back())
        follow(t, command, HELD_INPUT, region, 0);
    if (watches_host(t))
        watch_transfer(t, command, region, true);
}

static void expect(Thread *t, const Command *command, Purpose purpose, Region region, bool copies)
{
    if (!command->blocking) {
        follow(t, command, purpose, region, 0);
        return;
    }
    /* Here and not in `accepted`: a blocking write may return as soon as its source is copied. */
    if (!is_synthetic(t))
        settle_ahead(t, command->queue, command->follows);
    if (purpose == AWAIT_OUTPUT)
        put_transferred(t, "output", region, copies);
}

void capture_read(Thread *t, const Command *command, Region region)
{
    if (is_on_device(t, region))
        return;
    expect(t, command, AWAIT_OUTPUT, region, true);
    forget_hash(region.start, false);
    if (watches_host(t))
        watch_transfer(t, command, region, false);
}

static void push(Mapping *mapping)
{
    lock_state();
    mapping->next = mappings;
    mappings = mapping;
    unlock_state();
}

void capture_map(Thread *t, const Command *command, void *owner, uint64_t flags, Region region)
{
    Mapping *mapping = allocate(sizeof *mapping);
    *mapping = (Mapping){.owner = owner, .region = region, .writable = flags != CL_MAP_READ,
                         .segment = t->segment};
    if (owner && (t->session->mid_run || t->session->keep_outputs))
        mapping->root = root_of(owner);
    push(mapping);
    begin_note(t, "mapped", 2);
    key_region(t, region);
    bool is_blank = flags & CL_MAP_WRITE_INVALIDATE_REGION;
    if (!is_synthetic(t))
        expect(t, command, is_blank ? AWAIT_ONLY : AWAIT_OUTPUT, region, false);
}

/* Also drops those of earlier recordings. */
bool has_mapping(Thread *t, void *owner, void *start)
{
    bool found = false;
    lock_state();
    for (Mapping **link = &mappings, *mapping; (mapping = *link);) {
        if (mapping->segment != this_segment) {
            *link = mapping->next;
            free(mapping);
            continue;
        }
        found |= mapping->owner == owner && mapping->region.start == start;
        link = &mapping->next;
    }
    unlock_state();
    return found || t->session != session;
}

bool is_mapped_for_writing(void *memory)
{
    void *root = LOAD(mappings) ? root_of(memory) : NULL;
    bool found = false;
    lock_state();
    for (Mapping *m = mappings; root && m && !found; m = m->next)
        found = m->writable && m->segment == this_segment
                && (m->owner == memory || m->owner == root || m->root == memory);
    unlock_state();
    return found;
}

Mapping *begin_unmap(Thread *t, void *owner, void *start)
{
    lock_state();
    Mapping **link = &mappings;
    while (*link && ((*link)->owner != owner || (*link)->region.start != start))
        link = &(*link)->next;
    Mapping *mapping = *link;
    if (mapping)
        *link = mapping->next;
    unlock_state();
    if (mapping)
        disown(t, mapping->region);
    if (mapping && watches_host(t))
        end_watches_in(t, mapping->region);
    if (mapping && mapping->writable)
        put_input(t, mapping->region, false);
    return mapping;
}

void follow_unmap(Thread *t, const Command *command, const Mapping *mapping)
{
    if (mapping && mapping->writable && may_be_held_back())
        follow(t, command, HELD_INPUT, mapping->region, 0);
}

void end_unmap(Mapping *mapping, int status)
{
    if (mapping && status != CL_SUCCESS)
        push(mapping);
    else
        free(mapping);
}
