/* cl_ext_buffer_device_address: kernels may be given a buffer by its address, so it is an allocation too. */
#include "rules.h"

static bool any_has_address;

/* Each device of the context may have another. A replay uses the first. */
static void *ask_address(void *buffer)
{
    size_t size;
    void **addresses = ASK_ALL(size, clGetMemObjectInfo, buffer, CL_MEM_DEVICE_ADDRESS_EXT);
    void *first = size >= sizeof first ? *addresses : NULL;
    free(addresses);
    return first;
}

bool has_device_address(void *buffer) { return (LOAD(any_has_address) || hooked_late) && ask_address(buffer); }

static void on_destroyed(void *buffer, void *address)
{
    (void)buffer;
    forget_allocation(NULL, address);
}

void note_device_address(Thread *t, void *context, void *buffer, size_t size, const uint64_t *properties)
{
    while (properties && *properties && *properties != CL_MEM_DEVICE_PRIVATE_ADDRESS_EXT)
        properties += 2;
    void *address = properties && *properties && properties[1] ? ask_address(buffer) : NULL;
    if (!address)
        return;
    STORE(any_has_address, true);
    if (allocation_at(address).buffer != buffer) {
        remember_allocation(t, (Allocation){BUFFER, address, size, context, .buffer = buffer});
        real_clSetMemObjectDestructorCallback(buffer, on_destroyed, address);
    }
    if (t) {
        begin_note(t, "device address", 1);
        key_uint(t, "address", (uintptr_t)address);
    }
}
