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

void clone_kernel_state(void *clone, void *source)
{
    Object *to = find_object(clone), *from = find_object(source);
    if (!to || !from || kind_of(from) != KIND_KERNEL || !from->state)
        return;
    KernelState *state = from->state;
    size_t size = sizeof *state + state->pointer_count * sizeof *state->pointers;
    free(to->state);
    to->state = memcpy(allocate(size), state, size);
}
