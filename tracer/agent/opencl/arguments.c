/* Puts into the trace what a launch is given: arguments set earlier, and the memory behind them. */
#include "rules.h"

void introduce_argument(Thread *t, void *kernel, unsigned index, size_t size, const void *value)
{
    void *handle;
    if (size != sizeof handle || !value || !readable(t, value, size) || !known_kernel(kernel))
        return;
    memcpy(&handle, value, size);
    Object *object = find_object(handle);
    bool is_made = object && object->made && !object->outlived && kind_of(object) != KIND_EVENT;
    int kind = is_made ? (int)kind_of(object) : kind_of_argument(kernel, index, handle);
    if (kind >= 0)
        introduce(t, handle, kind);
}

void *memory_in(void *kernel, unsigned index)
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
    introduce_argument(t, kernel, index, argument->size, value);
    if (argument->form == SHARED)
        synthetic_clSetKernelArgSVMPointer(t, 0, kernel, index, argument->word);
    else
        synthetic_clSetKernelArg(t, 0, kernel, index, argument->size, (void *)value);
    argument->recorded = true;
}

static bool knows_arguments(Thread *t, void *kernel, KernelState *state)
{
    if (!state->wanted)
        state->wanted = ASK(uint32_t, clGetKernelInfo, kernel, CL_KERNEL_NUM_ARGS);
    for (unsigned index = 0; index < state->wanted; index++) {
        if (index >= state->count || state->arguments[index].form == UNSET) {
            lacks(t, "argument %u of kernel %s was set before the attach, and OpenCL cannot be "
                     "asked for it", index, kernel_name(kernel));
            return false;
        }
    }
    return true;
}

void prepare_launch(Thread *t, const Place *place, void *kernel)
{
    KernelState *state = known_kernel(kernel);
    if (!state || !knows_arguments(t, kernel, state))
        return;
    for (size_t i = 0; i < pointer_count(state); i++)
        require_svm(t, place, pointer_at(state, i));
    if (*t->missing)
        return;
    for (unsigned index = 0; index < state->count; index++) {
        if (!state->arguments[index].recorded && state->arguments[index].form != UNSET)
            set_again(t, kernel, index, &state->arguments[index]);
        save_contents(t, place, memory_in(kernel, index));
    }
    Argument *list = &state->indirect;
    if (list->form != UNSET && !list->recorded)
        synthetic_clSetKernelExecInfo(t, 0, kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, list->size,
                                      bytes_of(list));
    list->recorded = true;
}

bool may_write(void *kernel, unsigned index, void *memory)
{
    for (unsigned earlier = 0; earlier < index; earlier++)
        if (memory_in(kernel, earlier) == memory)
            return false;
    return !(ASK(uint64_t, clGetMemObjectInfo, memory, CL_MEM_FLAGS) & CL_MEM_READ_ONLY);
}

void conclude_launch(Thread *t, const Place *place, void *kernel, void **event)
{
    KernelState *state = kernel_state(kernel);
    const Place after = {.queue = place->queue};
    const bool has_data = !t->session->calls_only;
    if ((has_data || is_timing(t)) && drain_queue(t, place->queue) && has_data) {
        for (unsigned index = 0; index < state->count; index++) {
            void *memory = memory_in(kernel, index);
            if (memory && may_write(kernel, index, memory))
                check_contents(t, &after, memory);
        }
        for (size_t i = 0; i < pointer_count(state); i++)
            check_svm(t, &after, pointer_at(state, i));
    }
    if (!selects_kernels())
        return;
    /* The calls that tell of completions, and those that make events, are not recorded. */
    give_up_outputs();
    for (unsigned i = 0; i < place->wait_count; i++)
        retire(t, place->wait_list[i]);
    if (event)
        retire(t, *event);
}
