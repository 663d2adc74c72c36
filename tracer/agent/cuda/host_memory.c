/* The pinned and managed memory that kernels share with the host. */
#include "rules.h"

#include "ranges.h"

typedef struct HostMemory {
    struct HostMemory *next_escaped;
    Region region;
    CudaPlace place;
    bool escaped; /* any kernel may reach it, whatever its arguments */
    bool is_global;
    uint64_t described_in;
} HostMemory;

/* Each tag is a HostMemory. They change under the state lock. */
static Ranges host_memory;
static HostMemory *escaped;
static uintptr_t lowest = UINTPTR_MAX, highest;

/* Larger uploads are data rather than tables of pointers, and would take long to search. */
enum { LARGEST_TABLE_BYTES = 1 << 16 };

CudaPlace cuda_place_of(const void *address)
{
    enum { MEMORY_TYPE = 2, IS_MANAGED = 8 };
    uint32_t type = 0, is_managed = 0, questions[] = {MEMORY_TYPE, IS_MANAGED};
    void *answers[] = {&type, &is_managed};
    real_cuPointerGetAttributes(2, questions, answers, (void *)address);
    return is_managed                     ? CUDA_MANAGED
           : type == CU_MEMORYTYPE_DEVICE ? CUDA_DEVICE
           : type == CU_MEMORYTYPE_HOST   ? CUDA_PINNED
                                          : CUDA_PAGEABLE;
}

static void escape(HostMemory *memory)
{
    if (!memory->escaped) {
        memory->escaped = true;
        memory->next_escaped = escaped;
        escaped = memory;
    }
}

static void forget_host_memory(Range range)
{
    for (Range old; (old = find_range(&host_memory, range)).size; free((void *)old.tag)) {
        remove_ranges(&host_memory, old);
        for (HostMemory **link = &escaped; *link; link = &(*link)->next_escaped)
            if (*link == (HostMemory *)old.tag) {
                *link = (*link)->next_escaped;
                break;
            }
    }
}

static HostMemory *add_host_memory(void *address, size_t size, CudaPlace place)
{
    HostMemory *memory = allocate(sizeof *memory);
    *memory = (HostMemory){.region = span(address, size), .place = place};
    forget_host_memory(range_of(address, size));
    add_range(&host_memory, (Range){(uintptr_t)address, size, (uintptr_t)memory});
    lowest = LESSER(lowest, (uintptr_t)address);
    highest = highest > (uintptr_t)address + size ? highest : (uintptr_t)address + size;
    return memory;
}

/* It gets its "allocation" note when a kernel first reaches it. Most is only ever copied. */
void cuda_host_allocated(Thread *t, void *address, size_t size, CudaPlace place)
{
    if (!size || (t && !cuda_program(t)))
        return;
    lock_state();
    add_host_memory(address, size, place);
    unlock_state();
}

void cuda_managed_global(Thread *t, void *address, size_t size)
{
    if (!size || (t && !cuda_program(t)))
        return;
    lock_state();
    HostMemory *memory = add_host_memory(address, size, CUDA_MANAGED);
    memory->is_global = true;
    escape(memory);
    unlock_state();
}

void cuda_forget_host_memory(void *address, size_t size)
{
    lock_state();
    forget_host_memory(range_of(address, size));
    unlock_state();
}

bool cuda_is_host_memory(const void *address) { return find_range(&host_memory, range_of(address, 1)).size; }

/* What the next word of these bytes points into, if any does. Moves `bytes` past that word. */
static HostMemory *next_pointed_to(Range *bytes)
{
    const uintptr_t start = lowest, extent = highest - lowest, end = bytes->start + bytes->size;
    for (uintptr_t at = bytes->start, word; highest && at + sizeof word <= end; at += sizeof word) {
        memcpy(&word, (void *)at, sizeof word);
        Range found = unlikely(word - start < extent) ? find_range(&host_memory, (Range){word, 1, 0}) : (Range){0};
        if (found.size) {
            *bytes = (Range){at + sizeof word, end - at - sizeof word, 0};
            return (HostMemory *)found.tag;
        }
    }
    return NULL;
}

void cuda_host_pointers_escape(const uint8_t *bytes, size_t size)
{
    Range rest = range_of(bytes, size);
    lock_state();
    for (HostMemory *memory; (memory = next_pointed_to(&rest));)
        escape(memory);
    unlock_state();
}

void cuda_upload_escapes(Thread *t, Region upload)
{
    if (highest && upload.width <= LARGEST_TABLE_BYTES && readable(t, upload.start, upload.width))
        cuda_host_pointers_escape(upload.start, upload.width);
}

static void reach(Thread *t, CudaRegions *reached, HostMemory *memory)
{
    for (size_t i = 0; i < reached->count; i++)
        if (reached->regions[i].start == memory->region.start)
            return;
    /* A managed global goes with its module, and registered memory may be unmapped. */
    if (!is_mapped(memory->region.start))
        return;
    if (t && memory->described_in != cuda_recording(t)) {
        memory->described_in = cuda_recording(t);
        if (!memory->is_global)
            cuda_put_allocation(t, memory->region.start, memory->region.width);
    }
    if (!(reached->regions = realloc(reached->regions, ++reached->count * sizeof(Region))))
        abort();
    reached->regions[reached->count - 1] = memory->region;
}

static void reach_from(Thread *t, CudaRegions *reached, const uint8_t *bytes, size_t size)
{
    Range rest = range_of(bytes, size);
    for (HostMemory *memory; (memory = next_pointed_to(&rest));) {
        reach(t, reached, memory);
        /* The kernel may leave the pointer in device memory, for a later one. */
        if (memory->place == CUDA_MANAGED)
            escape(memory);
    }
}

CudaRegions cuda_host_memory_reached(Thread *t, const uint8_t *arguments, size_t size)
{
    CudaRegions reached = {0};
    if (!highest)
        return reached;
    lock_state();
    reach_from(t, &reached, arguments, size);
    for (HostMemory *memory = escaped; memory; memory = memory->next_escaped)
        reach(t, &reached, memory);
    for (size_t i = 0; i < reached.count; i++)
        reach_from(t, &reached, reached.regions[i].start, reached.regions[i].width);
    unlock_state();
    return reached;
}
