/* Puts into the trace what a launch is given: arguments set earlier, and the memory behind them. */
#include "rules.h"

void snapshot_argument(Thread *t, void *kernel, unsigned index, size_t size, const void *value)
{
    void *handle;
    if (size != sizeof handle || !value || !readable(t, value, size) || !known_kernel(kernel))
        return;
    memcpy(&handle, value, size);
    Object *object = find_object(handle);
    bool is_made = object && object->made && !object->outlived && kind_of(object) != KIND_EVENT;
    int kind = is_made ? (int)kind_of(object) : kind_of_argument(kernel, index, handle);
    if (kind >= 0)
        snapshot_handle(t, handle, kind);
}

static void *memory_in(void *kernel, unsigned index)
{
    const Argument *argument = &kernel_state(kernel)->arguments[index];
    Object *object = argument->form == VALUE && argument->size == sizeof(void *)
                         ? find_object(argument->word) : NULL;
    bool is_bound = object && object->made && is_memory(kind_of(object))
                    && takes_handle(kernel, index, object);
    return is_bound ? argument->word : NULL;
}

static void set_again(Thread *t, void *kernel, unsigned index, Argument *argument)
{
    const void *value = argument->form == VALUE ? bytes_of(argument) : NULL;
    snapshot_argument(t, kernel, index, argument->size, value);
    Allocation pointee = argument->form == POINTER ? pointee_of(argument->word) : (Allocation){0};
    if (is_usm(&pointee))
        synthetic_clSetKernelArgMemPointerINTEL(t, 0, kernel, index, argument->word);
    else if (pointee.buffer)
        synthetic_clSetKernelArgDevicePointerEXT(t, 0, kernel, index, (uintptr_t)argument->word);
    else if (argument->form == POINTER)
        synthetic_clSetKernelArgSVMPointer(t, 0, kernel, index, argument->word);
    else
        synthetic_clSetKernelArg(t, 0, kernel, index, argument->size, (void *)value);
    argument->recorded = true;
}

static bool can_replay(Thread *t, void *kernel, KernelState *state)
{
    if (state->lacks_program) {
        mark_missing(t, "the program of kernel %s was released before the attach, and this driver no "
                 "longer gives its code", kernel_name(kernel));
        return false;
    }
    if (!state->wanted)
        state->wanted = ASK(uint32_t, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS);
    for (unsigned index = 0; index < state->wanted; index++) {
        if (index >= state->count || state->arguments[index].form == UNSET) {
            mark_missing(t, "argument %u of kernel %s was set before the attach, and OpenCL cannot be "
                     "asked for it", index, kernel_name(kernel));
            return false;
        }
    }
    return true;
}

static void require_pointees(Thread *t, void *kernel, KernelState *state)
{
    for (Argument *argument = state->arguments; argument < state->arguments + state->count; argument++)
        if (!argument->recorded && argument->form != NO_VALUE)
            adopt_for_kernel(t, kernel, bytes_of(argument), argument->size);
    if (has_allocations())
        snapshot_allocations(t, ASK(void *, clGetKernelInfo, kernel, CL_KERNEL_CONTEXT));
    for (Argument *argument = state->arguments; argument < state->arguments + state->count; argument++)
        if (argument->form == POINTER)
            require_svm(t, NULL, argument->word);
    for (Argument *list = state->settings; list < state->settings + POINTER_LISTS; list++)
        require_all_svm(t, NULL, bytes_of(list), list->size / sizeof(void *));
}

/* What is saved may point to more. Some drivers let any kernel follow such pointers. */
static void save_reached(Thread *t, const Place *place, void *kernel)
{
    Reach reach = {0};
    begin_snapshot();
    for (size_t i = 0; i < reach.count || extend_reach(&reach, kernel, true); i++) {
        const Allocation *a = &reach.each[i];
        save_svm(t, place, a->start);
        if (is_host_visible(a)) {
            adopt_for_queue(t, place->queue, a->start, a->size);
            find_pointers(t, span(a->start, a->size));
        }
    }
    end_snapshot();
    free(reach.each);
}

void prepare_launch(Thread *t, const Place *place, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    if (!state || !can_replay(t, kernel, state))
        return;
    require_pointees(t, kernel, state);
    if (*t->missing)
        return;
    for (unsigned index = 0; index < state->count; index++) {
        if (!state->arguments[index].recorded && state->arguments[index].form != UNSET)
            set_again(t, kernel, index, &state->arguments[index]);
        save_contents(t, place, memory_in(kernel, index));
    }
    save_reached(t, place, kernel);
    for (unsigned i = 0; i < SETTINGS; i++) {
        Argument *setting = &state->settings[i];
        if (setting->form != UNSET && !setting->recorded)
            synthetic_clSetKernelExecInfo(t, 0, kernel, setting_names[i], setting->size, bytes_of(setting));
        setting->recorded = true;
    }
}

void *operand_at(void *kernel, unsigned index)
{
    void *memory = memory_in(kernel, index);
    for (unsigned earlier = 0; memory && earlier < index; earlier++)
        if (memory_in(kernel, earlier) == memory)
            return NULL;
    return is_known(memory, KIND_PIPE) ? NULL : memory;
}

/* Read-only flags and `const` do not matter: faulty programs write such memory too. */
static void check_operands(Thread *t, void *queue, void *kernel)
{
    KernelState *state = kernel_state(kernel);
    const Place after = {.queue = queue};
    drain_queues(t, queue, true);
    for (unsigned index = 0; index < state->count; index++)
        if (operand_at(kernel, index))
            check_contents(t, &after, operand_at(kernel, index));
    /* Host-visible allocations are outputs of every launch already. */
    Reach reach = {0};
    begin_snapshot();
    extend_reach(&reach, kernel, has_indirect_access(state));
    for (const Allocation *a = reach.each; a < reach.each + reach.count; a++)
        if (!is_host_visible(a) && save_svm(t, NULL, a->start))
            snapshot_extent(t, &after, CHECK, extent_of_allocation(a));
    end_snapshot();
    free(reach.each);
}

void conclude_launch(Thread *t, const Place *place, void *kernel, void **event)
{
    const bool has_data = !t->session->calls_only;
    if ((has_data || is_timing(t)) && drain_queue(t, place->queue, true) && has_data) {
        check_operands(t, place->queue, kernel);
        if (t->ends_segment)
            check_other_memory(t, place->queue, kernel);
    }
    if (!selects_kernels())
        return;
    /* Only launches are recorded, so no later call will report a completion or release an event. */
    give_up_outputs();
    for (unsigned i = 0; i < place->wait_count; i++)
        release_in_trace(t, place->wait_list[i]);
    if (event)
        release_in_trace(t, *event);
}
