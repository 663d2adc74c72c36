/* What is remembered of a kernel's arguments. */
#include "rules.h"

/* A driver that keeps no argument information leaves the question to the replay. */
bool ask_if_takes_handle(Object *kernel, unsigned index)
{
    KernelState *state = kernel->state;
    uint32_t space = ASK(uint32_t, clGetKernelArgInfo, (void *)kernel->address, index,
                         CL_KERNEL_ARG_ADDRESS_QUALIFIER);
    bool takes_value = space == CL_KERNEL_ARG_ADDRESS_PRIVATE;
    if (takes_value) {
        /* Some drivers call images and pipes private too. Only those have an access qualifier. */
        takes_value = ASK(uint32_t, clGetKernelArgInfo, (void *)kernel->address, index,
                          CL_KERNEL_ARG_ACCESS_QUALIFIER) == CL_KERNEL_ARG_ACCESS_NONE;
    }
    state->asked |= 1ull << index;
    state->takes_value |= (uint64_t)takes_value << index;
    return !takes_value;
}

static void clear(Argument *argument)
{
    if (argument->form != NO_VALUE && argument->size > sizeof argument->small)
        free(argument->large);
    *argument = (Argument){0};
}

static void free_kernel_state(void *memory)
{
    KernelState *state = memory;
    for (unsigned index = 0; index < state->count; index++)
        clear(&state->arguments[index]);
    clear(&state->indirect);
    free(state->arguments);
    free(state->name);
    free(state);
}

KernelState *new_kernel_state(void *kernel)
{
    lock_state();
    Object *object = track_object(kernel, KIND_KERNEL);
    object->free_state = free_kernel_state;
    object->state = object->state ?: allocate(sizeof(KernelState));
    unlock_state();
    return object->state;
}

Argument *add_argument(KernelState *state, unsigned index)
{
    Argument *arguments = allocate((index + 1) * sizeof *arguments);
    for (unsigned old = 0; old < state->count; old++)
        arguments[old] = state->arguments[old];
    free(state->arguments);
    state->arguments = arguments;
    state->count = index + 1;
    return &arguments[index];
}

void store_argument(Thread *t, Argument *argument, Form form, const void *value, size_t size)
{
    if (argument->form != form || argument->size != size) {
        clear(argument);
        *argument = (Argument){.form = form, .size = size};
        if (form != NO_VALUE && size > sizeof argument->small)
            argument->large = allocate(size);
    }
    argument->recorded = t;
    if (form != NO_VALUE && size)
        memcpy(bytes_of(argument), value, size);
}

static void copy_argument(Argument *to, Argument *from)
{
    store_argument(NULL, to, from->form, bytes_of(from), from->size);
    to->recorded = from->recorded;
}

void clone_kernel_state(void *clone, void *source)
{
    KernelState *to = kernel_state(clone), *from = kernel_state(source);
    if (from->count)
        add_argument(to, from->count - 1);
    for (unsigned index = 0; index < from->count; index++)
        copy_argument(&to->arguments[index], &from->arguments[index]);
    copy_argument(&to->indirect, &from->indirect);
    to->shares = from->shares;
}

const char *kernel_name(void *kernel)
{
    KernelState *state = known_kernel(kernel);
    if (state && LOAD(state->name))
        return state->name;
    size_t size;
    char *name = ASK_ALL(size, clGetKernelInfo, kernel, CL_KERNEL_FUNCTION_NAME);
    if (!size || !__sync_bool_compare_and_swap(&kernel_state(kernel)->name, NULL, name))
        free(name);
    return size ? kernel_state(kernel)->name : "";
}
