/* Knows each allocation, mapping and global on the device, whether or not its call was recorded. */
#include "rules.h"

#include "ranges.h"

bool cuda_memory_may_be_unknown;
CudaMemory *cuda_all_memory, *cuda_freed_unrecorded;
bool cuda_is_describing;

/* Whether there may be device memory in each 4 GiB of the address space. */
enum { ZONES = 1 << 15 };
static bool zones[ZONES];
static size_t zone_of(uintptr_t address) { return address >> 32; }

static Ranges by_address; /* each tag is a CudaMemory */

static void put_range(Thread *t, const char *note, const void *address, size_t size)
{
    begin_note(t, note, 2);
    key_uint(t, "address", (uintptr_t)address);
    key_uint(t, "size", size);
}

void cuda_put_allocation(Thread *t, const void *address, size_t size) { put_range(t, "allocation", address, size); }

static CudaMemory *overlapping(const void *address, size_t size)
{
    return (CudaMemory *)find_range(&by_address, range_of(address, size)).tag;
}

static void forget(CudaMemory *memory, bool is_recorded)
{
    remove_ranges(&by_address, range_of(memory->start, memory->size));
    if ((*memory->link = memory->next))
        memory->next->link = memory->link;
    free(memory->name);
    if (memory->is_kept)
        cuda_stop_keeping(memory);
    if (is_recorded || !memory->described_in || memory->module) {
        free(memory);
        return;
    }
    memory->next = cuda_freed_unrecorded;
    cuda_freed_unrecorded = memory;
}

static void mark_zones(const uint8_t *start, size_t size)
{
    /* Memory that no known call made lies near the rest. Low addresses look too much like data. */
    enum { NEAR = 32 };
    size_t first = zone_of((uintptr_t)start), last = zone_of((uintptr_t)start + size);
    size_t margin = first > 4 * NEAR ? NEAR : 0;
    for (size_t zone = first - margin; zone <= last + margin && zone < ZONES; zone++)
        zones[zone] = true;
}

static CudaMemory *add(void *address, size_t size, CudaContext *context)
{
    for (CudaMemory *old; (old = overlapping(address, size));)
        forget(old, true);
    CudaMemory *memory = allocate(sizeof *memory);
    *memory = (CudaMemory){.next = cuda_all_memory, .link = &cuda_all_memory, .start = address,
                           .size = size, .context = context};
    if (memory->next)
        memory->next->link = &memory->next;
    cuda_all_memory = memory;
    add_range(&by_address, (Range){(uintptr_t)address, size, (uintptr_t)memory});
    mark_zones(address, size);
    return memory;
}

static CudaMemory *allocated(Thread *t, void *address, size_t size, bool ends_with_context)
{
    CudaMemory *memory = size && !cuda_is_describing ? add(address, size, cuda_current_context()) : NULL;
    if (memory) {
        memory->ends_with_context = ends_with_context;
        memory->expansion = cuda_open_expansion();
    }
    if (!cuda_program(t))
        return memory;
    cuda_context(t);
    cuda_put_allocation(t, address, size);
    if (memory) {
        memory->described_in = cuda_recording(t);
        memory->saved_in = LOAD(contents_epoch);
        memory->saved_bytes = size;
    }
    return memory;
}

void cuda_allocated(Thread *t, void *address, size_t size, bool ends_with_context)
{
    cuda_lock();
    allocated(t, address, size, ends_with_context);
    cuda_unlock();
}

static void keep(void *nothing) { (void)nothing; }

static CudaPhysical *add_physical(uint64_t size, void *handle)
{
    CudaPhysical *physical = allocate(sizeof *physical);
    *physical = (CudaPhysical){.handle = handle, .size = size};
    Object *object = track_object(handle, KIND_PHYSICAL);
    object->free_state = keep;
    return object->state = physical;
}

void cuda_physical_created(Thread *t, void *handle, size_t size)
{
    cuda_lock();
    CudaPhysical *physical = cuda_is_describing ? NULL : add_physical(size, handle);
    if (physical && cuda_program(t)) {
        physical->described_in = cuda_recording(t);
        physical->born_in = LOAD(contents_epoch);
    }
    cuda_unlock();
}

CudaPhysical *cuda_physical(void *handle, size_t least_size)
{
    return track_object(handle, KIND_PHYSICAL)->state ?: add_physical(least_size, handle);
}

void cuda_mapped(Thread *t, void *address, size_t size, void *handle, size_t offset)
{
    cuda_lock();
    CudaMemory *memory = allocated(t, address, size, false);
    if (memory) {
        memory->is_mapping = true;
        memory->physical = cuda_physical(handle, offset + size);
        memory->physical->maps++;
        memory->offset = offset;
        if (memory->physical->born_in != memory->saved_in)
            memory->saved_in = 0;
    }
    cuda_unlock();
}

void cuda_add_global(Thread *t, CudaModule *module, const char *name, void *address, size_t size)
{
    if (!module || !size)
        return;
    cuda_lock();
    CudaMemory *memory = overlapping(address, size);
    if (!memory || memory->module != module || memory->start != address) {
        memory = add(address, size, cuda_current_context());
        memory->module = module;
        memory->name = strdup(name);
        memory->is_managed = cuda_place_of(address) == CUDA_MANAGED;
        memory->ends_with_context = true;
        module->required_in = 0;
    }
    if (cuda_program(t))
        memory->described_in = cuda_recording(t);
    cuda_unlock();
}

void cuda_free(Thread *t, void *address, size_t size)
{
    cuda_lock();
    if (!cuda_is_describing)
        cuda_forget_host_memory(address, size);
    for (CudaMemory *old; !cuda_is_describing && (old = overlapping(address, size));)
        forget(old, cuda_program(t));
    cuda_unlock();
    if (address && cuda_program(t))
        put_range(t, "free", address, size);
}

void cuda_free_in_stream(Thread *t, void *address, void *stream)
{
    if (!cuda_is_capturing(stream))
        cuda_free(t, address, 1);
    cuda_begin_command(t, stream);
}

void cuda_free_all(Thread *t, const CudaContext *context, const CudaModule *module)
{
    cuda_lock();
    for (CudaMemory *memory = cuda_all_memory, *next; memory; memory = next) {
        next = memory->next;
        if (module ? memory->module != module : memory->context != context || !memory->ends_with_context)
            continue;
        if (cuda_program(t) && memory->described_in == cuda_recording(t))
            put_range(t, "free", memory->start, memory->size);
        forget(memory, cuda_program(t));
    }
    cuda_unlock();
}

static bool is_mapping(void *address)
{
    void *handle;
    return real_cuMemRetainAllocationHandle && !real_cuMemRetainAllocationHandle(&handle, address)
           && !real_cuMemRelease(handle);
}

static CudaMemory *discover(void *address)
{
    void *start;
    size_t size;
    CudaPlace place = cuda_place_of(address);
    if (place == CUDA_PAGEABLE || cuda_is_host_memory(address)
        || real_cuMemGetAddressRange_v2(&start, &size, address))
        return NULL;
    if (place != CUDA_DEVICE) {
        cuda_host_allocated(NULL, start, size, place);
        return NULL;
    }
    if (overlapping(start, size)) /* it holds a known global, so it is the driver's own */
        return NULL;
    CudaMemory *memory = add(start, size, cuda_current_context());
    memory->is_mapping = is_mapping(start);
    memory->ends_with_context = !memory->is_mapping;
    return memory;
}

CudaMemory *cuda_memory_at(const void *address)
{
    CudaMemory *memory = overlapping(address, 1);
    return memory || !(hooked_late || cuda_memory_may_be_unknown) ? memory : discover((void *)address);
}

bool cuda_awaits_graph(const CudaMemory *memory)
{
    return memory->expansion && memory->expansion == cuda_open_expansion();
}

CudaMemory *cuda_next_mapping(const CudaMemory *memory)
{
    CudaMemory *next = memory->is_mapping ? cuda_memory_at(memory->start + memory->size) : NULL;
    return next && next->is_mapping ? next : NULL;
}

void cuda_find_pointers(const uint8_t *bytes, size_t size, bool are_arguments, CudaFound *found, void *data)
{
    uintptr_t previous = 0;
    for (size_t at = 0; at + sizeof previous <= size; at += sizeof previous) {
        uintptr_t word;
        memcpy(&word, bytes + at, sizeof word);
        size_t zone = zone_of(word);
        if (zone >= ZONES || !(zones[zone] || (are_arguments && zone)) || word == previous)
            continue;
        CudaMemory *memory = cuda_memory_at((void *)(previous = word));
        if (memory)
            found(memory, word - (uintptr_t)memory->start, data);
    }
}
