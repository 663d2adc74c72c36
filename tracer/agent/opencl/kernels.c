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
    for (unsigned i = 0; i < SETTINGS; i++)
        clear(&state->settings[i]);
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

/* Some libraries make a new kernel for each launch, so the array does not grow one at a time. */
Argument *add_argument(KernelState *state, unsigned index)
{
    enum { SPARE = 15 };
    if (index >= state->room) {
        state->room = (size_t)index + 1 + SPARE;
        Argument *arguments = allocate(state->room * sizeof *arguments);
        for (unsigned old = 0; old < state->count; old++)
            arguments[old] = state->arguments[old];
        free(state->arguments);
        state->arguments = arguments;
    }
    state->count = index + 1;
    return &state->arguments[index];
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

const uint32_t setting_names[SETTINGS] = {
    CL_KERNEL_EXEC_INFO_SVM_PTRS, CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL, CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT,
    CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL, CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL,
    CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL,
};

static unsigned setting_named(uint32_t name)
{
    unsigned i = 0;
    while (i < SETTINGS && setting_names[i] != name)
        i++;
    return i;
}

bool is_pointer_list(uint32_t name) { return setting_named(name) < POINTER_LISTS; }

bool has_indirect_access(const KernelState *state)
{
    for (unsigned i = POINTER_LISTS; i < SETTINGS; i++)
        if (state->settings[i].small[0])
            return true;
    return hooked_late; /* it may have been allowed before the attach */
}

/* Gives NULL if the call that sets these pointers will not replay, so that it is made again later. */
static Thread *check_pointers(Thread *t, void *const *pointers, size_t count)
{
    for (size_t i = 0; t && i < count; i++) {
        if (!pointers[i] || pointee_of(pointers[i]).size)
            continue;
        if (t->session->mid_run)
            return NULL; /* its launches will say what is missing */
        if (!t->nesting.in_runtime) /* what Intel's OpenMP does inside its own calls is not replayed */
            put_gap(t, "a kernel is given a plain host pointer (system SVM), of unknown extent");
    }
    return t;
}

void bind_pointer(Thread *t, void *kernel, unsigned index, void *pointer)
{
    t = check_pointers(t, &pointer, 1);
    remember_argument(t, kernel_state(kernel), index, POINTER, &pointer, sizeof pointer);
}

void remember_setting(Thread *t, void *kernel, uint32_t name, const void *value, size_t size)
{
    if (is_pointer_list(name))
        t = check_pointers(t, value, size / sizeof(void *));
    if (setting_named(name) < SETTINGS)
        store_argument(t, &kernel_state(kernel)->settings[setting_named(name)], VALUE, value, size);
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
    for (unsigned i = 0; i < SETTINGS; i++)
        copy_argument(&to->settings[i], &from->settings[i]);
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
