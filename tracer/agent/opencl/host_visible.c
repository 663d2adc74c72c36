/* The host uses fine-grained SVM, and host and shared USM, with no call at all. So a launch counts as
 * a write of each such allocation that it can reach, and then as a read.
 *
 * The launch is waited for, so that what it wrote is not mixed with what the host writes next. A hash
 * then tells which allocations the host has changed since, and only those are written again.
 */
#include "rules.h"

static uint64_t mixed(uint64_t state, uint64_t word)
{
    state += word * 0xc2b2ae3d27d4eb4f;
    return (state << 31 | state >> 33) * 0x9e3779b185ebca87;
}

uint64_t hash_memory(const uint8_t *start, size_t size)
{
    uint64_t lanes[4] = {1, 2, 3, 4}, words[4];
    size_t done = 0;
    for (; done + sizeof words <= size; done += sizeof words) {
        memcpy(words, start + done, sizeof words);
        for (int i = 0; i < 4; i++)
            lanes[i] = mixed(lanes[i], words[i]);
    }
    uint64_t hash = hash_bytes(start + done, size - done);
    for (int i = 0; i < 4; i++)
        hash = mixed(hash, lanes[i]);
    return hash;
}

static void store_hash(const void *address, uint64_t hash, uint64_t epoch, bool for_buffer)
{
    lock_state();
    Allocation *a = find_pointee(address);
    if (a) {
        a->is_behind_buffer |= for_buffer;
        a->hash = hash;
        a->hashed_in = a->is_behind_buffer ? 0 : epoch;
    }
    unlock_state();
}

void forget_hash(const void *address, bool for_buffer)
{
    if (LOAD(host_visible_count))
        store_hash(address, 0, 0, for_buffer);
}

Reach capture_reached_inputs(Thread *t, void *kernel)
{
    KernelState *state = t->session->calls_only ? NULL : known_kernel(kernel);
    Reach reach = {0};
    if (!state)
        return reach;
    bool shares = false;
    begin_snapshot(); /* so that no other thread frees what is being read */
    for (size_t i = 0; i < reach.count || extend_reach(&reach, kernel, has_indirect_access(state)); i++) {
        Allocation *a = &reach.each[i];
        Region all = span(a->start, a->size);
        if (!is_host_visible(a))
            continue;
        if (!shares)
            settle(t, NULL);
        shares = true;
        uint64_t before = a->hash;
        a->hash = hash_memory(a->start, a->size);
        if ((a->hash != before || a->hashed_in != LOAD(contents_epoch)) && !is_awaited(all)) {
            put_memory(t, "input", all, 0);
            find_pointers(t, all);
        }
    }
    end_snapshot();
    if (shares)
        return reach;
    free(reach.each);
    return (Reach){0};
}

/* With atomics, or behind a user event, the kernel may be waiting for the host. */
static bool may_wait_for_host(const Reach *reach)
{
    for (size_t i = 0; i < reach->count; i++)
        if (reach->each[i].flags & CL_MEM_SVM_ATOMICS)
            return true;
    return may_be_held_back();
}

void capture_shared_outputs(Thread *t, const Command *launch, const Reach *reach)
{
    bool has_ended = !may_wait_for_host(reach) && await_event(launch->queue, *launch->event) == CL_COMPLETE;
    begin_snapshot();
    for (const Allocation *a = reach->each; a < reach->each + reach->count; a++) {
        if (!is_host_visible(a) || allocation_at(a->start).size != a->size) /* or another thread freed it */
            continue;
        uint64_t hash = has_ended ? hash_memory(a->start, a->size) : 0;
        bool may_be_written = !has_ended || hash != a->hash;
        if (a->is_direct || may_be_written)
            follow(t, launch, AWAIT_OUTPUT, span(a->start, a->size), 0);
        /* A change to memory that the kernel was not given may be another thread's. */
        bool replay_has_it = has_ended && (a->is_direct || !may_be_written);
        store_hash(a->start, hash, replay_has_it ? LOAD(contents_epoch) : 0, false);
    }
    if (has_ended)
        settle(t, *launch->event);
    end_snapshot();
}
