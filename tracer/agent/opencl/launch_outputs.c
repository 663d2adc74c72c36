/* `--keep-outputs`: reads all the memory that a launch is given, just before it and just after.
 * Read-only flags and `const` do not matter: faulty programs write such memory too. */
#include "rules.h"

/* `pending` collects a read that timed out, since the launch must not overtake it. */
static bool keep(Thread *t, const Place *place, const char *key, uint64_t value, Extent extent, void **pending)
{
    void *event, *copied, *copy = NULL;
    if (extent.memory && needs_staging(extent.memory)) {
        void *staging = copy_to_staging(t, place, extent, &copied);
        if (!staging)
            return false;
        copy = begin_read(t, &(Place){place->queue, 1, &copied}, (Extent){staging, 0, extent.size}, &event);
        real_clReleaseEvent(copied);
        real_clReleaseMemObject(staging);
    } else {
        copy = begin_read(t, place, extent, &event);
    }
    if (!copy)
        return false;
    int32_t status = await_event(place->queue, event);
    if (status == CL_COMPLETE)
        put_launch_output(t, key, value, span(copy, extent.size));
    if (status > CL_COMPLETE && pending)
        real_clRetainEvent(*pending = event);
    discard_read(event, status, copy);
    return status == CL_COMPLETE;
}

static bool keep_operands(Thread *t, const Place *place, void *kernel, void **pending)
{
    KernelState *state = known_kernel(kernel);
    bool kept = true;
    for (unsigned index = 0; kept && index < state->count; index++) {
        void *memory = operand_at(kernel, index);
        if (memory)
            kept = !is_mapped_for_writing(memory)
                   && keep(t, place, "object", find_object(memory)->id, extent_of(memory), pending);
    }
    Reach reach = {0};
    begin_snapshot(); /* so that no other thread frees what is being read */
    extend_reach(&reach, kernel, has_indirect_access(state));
    for (const Allocation *a = reach.each; kept && a < reach.each + reach.count; a++)
        kept = keep(t, place, "address", (uintptr_t)a->start, extent_of_allocation(a), pending);
    end_snapshot();
    free(reach.each);
    return kept;
}

bool keep_inputs(Thread *t, void *queue, void *kernel, uint32_t *wait_count, void ***wait_list)
{
    if (!known_kernel(kernel) || !is_known(queue, KIND_QUEUE))
        return false;
    drain_queues(t, is_in_order(queue) ? queue : NULL, false);
    void *pending = NULL;
    bool kept = keep_operands(t, &(Place){queue, *wait_count, *wait_list}, kernel, &pending);
    if (pending) {
        /* It waits for all that the launch does, so it can stand for the whole list. */
        add_unfinished_read(pending);
        real_clReleaseEvent(pending);
        Place after = after_unfinished_reads(queue);
        *wait_count = after.wait_count;
        *wait_list = after.wait_list;
    }
    return kept;
}

/* Nothing is read until the launch is complete: a later read might outlive the program's memory. */
void keep_outputs(Thread *t, const Command *launch, void *kernel, bool has_inputs)
{
    if (!has_inputs || await_event(launch->queue, *launch->event) != CL_COMPLETE
        || !keep_operands(t, &(Place){.queue = launch->queue}, kernel, NULL))
        warn_outputs_not_kept(t);
}
