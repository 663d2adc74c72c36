#include "driver.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 1 << 16, MOST_BLOCKS = 1 << 12 };

static struct Block {
    CUdeviceptr start;
    size_t size;
    CUmemorytype type;
    bool is_managed;
} blocks[MOST_BLOCKS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct Block *find(CUdeviceptr address)
{
    for (struct Block *block = blocks; block < blocks + MOST_BLOCKS; block++)
        if (address ? address - block->start < block->size : !block->size)
            return block;
    return NULL;
}

CUresult add_block(CUdeviceptr start, size_t size, CUmemorytype type, bool is_managed)
{
    pthread_mutex_lock(&lock);
    *find(0) = (struct Block){start, size, type, is_managed};
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

/* New memory holds something else in each run. */
static CUresult allocate(void *result, size_t size, CUmemorytype type, bool is_managed)
{
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return size ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_ERROR_INVALID_VALUE;
    memset(start, 1 + getpid() % 100, size);
    memcpy(result, &start, sizeof start);
    return add_block((CUdeviceptr)start, size, type, is_managed);
}

CUresult cuMemAlloc(CUdeviceptr *p, size_t size) { return allocate(p, size, CU_MEMORYTYPE_DEVICE, 0); }
CUresult cuMemAllocHost(void **p, size_t size) { return allocate(p, size, CU_MEMORYTYPE_HOST, 0); }

CUresult cuMemAllocManaged(CUdeviceptr *p, size_t size, unsigned flags)
{
    return allocate(p, size, CU_MEMORYTYPE_DEVICE, flags != 0);
}

/* The memory has its address at once, but faults until the stream or the graph gets this far. */
CUresult cuMemAllocAsync(CUdeviceptr *p, size_t size, CUstream stream)
{
    CUresult status = cuMemAlloc(p, size);
    mprotect((void *)*p, size, PROT_NONE);
    return status ?: submit(stream, (Command){.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .memory = {.bytesize = size, .dptr = *p}});
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream)
{
    Command command = {.type = CU_GRAPH_NODE_TYPE_MEM_FREE, .memory = {.bytesize = find(address)->size, .dptr = address}};
    return submit(stream, command);
}

void run_allocation(const CUDA_MEM_ALLOC_NODE_PARAMS *memory, bool exists)
{
    mprotect((void *)memory->dptr, memory->bytesize, exists ? PROT_READ | PROT_WRITE : PROT_NONE);
}

CUresult cuMemFree(CUdeviceptr address)
{
    struct Block *block = find(address);
    if (!address || !block)
        return CUDA_ERROR_INVALID_VALUE;
    drain(NULL);
    size_t size = block->size;
    block->size = 0;
    munmap((void *)address, size);
    return CUDA_SUCCESS;
}

/* Nothing is unmapped, since globals are among them. */
void free_all_memory(void) { memset(blocks, 0, sizeof blocks); }

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address)
{
    struct Block *block = address ? find(address) : NULL;
    if (!block)
        return CUDA_ERROR_NOT_FOUND;
    *start = block->start;
    *size = block->size;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *which, void **answers,
                                CUdeviceptr address)
{
    struct Block *found = address ? find(address) : NULL, block = found ? *found : (struct Block){0};
    for (unsigned i = 0; i < count; i++)
        *(unsigned *)answers[i] =
            which[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED ? block.is_managed : block.type;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationGranularity(size_t *size, const CUmemAllocationProp *properties,
                                       CUmemAllocationGranularity_flags flags)
{
    *size = PAGE;
    return properties && !flags ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

/* While the file TEST_DRIVER_MISS_ONCE exists, the hint is missed, and that removes it. */
CUresult cuMemAddressReserve(CUdeviceptr *start, size_t size, size_t alignment, CUdeviceptr hint,
                             unsigned long long flags)
{
    const char *mark = getenv("TEST_DRIVER_MISS_ONCE");
    void *wanted = mark && unlink(mark) == 0 ? NULL : (void *)hint;
    *start = (CUdeviceptr)mmap(wanted, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return alignment || flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    *handle = memfd_create("physical", MFD_CLOEXEC);
    return ftruncate(*handle, size) || !properties || flags ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return close(handle) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    if (flags || find(start) || find(start + size - 1))
        return CUDA_ERROR_INVALID_VALUE;
    mmap((void *)start, size, PROT_NONE, MAP_SHARED | MAP_FIXED, handle, offset);
    return add_block(start, size, CU_MEMORYTYPE_DEVICE, false);
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t size, const CUmemAccessDesc *access, size_t count)
{
    bool failed = count != 1 || mprotect((void *)start, size, access->flags);
    return failed ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemGetAccess(unsigned long long *flags, const CUmemLocation *location, CUdeviceptr address)
{
    *flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    return location && find(address) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t size)
{
    find(start)->size = 0;
    mmap((void *)start, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    return CUDA_SUCCESS;
}

void run_copy(const CUDA_MEMCPY3D *c)
{
    for (size_t row = 0; row < c->Height; row++)
        memmove((char *)c->dstDevice + row * c->dstPitch, (char *)c->srcDevice + row * c->srcPitch,
                c->WidthInBytes);
}

void run_fill(const CUDA_MEMSET_NODE_PARAMS *fill)
{
    if (fill->elementSize == 1) {
        memset((void *)fill->dst, fill->value, fill->width);
        return;
    }
    for (size_t i = 0; i < fill->width; i++)
        memcpy((char *)fill->dst + i * fill->elementSize, &fill->value, fill->elementSize);
}

/* As on a GPU, the call waits if one end is pageable memory. */
static CUresult copy(CUDA_MEMCPY2D c, CUstream stream, bool blocking)
{
    CUDA_MEMCPY3D whole = {
        .srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = c.srcDevice, .srcPitch = c.srcPitch,
        .dstMemoryType = CU_MEMORYTYPE_UNIFIED, .dstDevice = c.dstDevice, .dstPitch = c.dstPitch,
        .WidthInBytes = c.WidthInBytes, .Height = c.Height, .Depth = 1,
    };
    CUresult status = submit(stream, (Command){.type = CU_GRAPH_NODE_TYPE_MEMCPY, .copy = whole});
    return blocking || !find(c.srcDevice) || !find(c.dstDevice) ? drain(stream) : status;
}

static CUDA_MEMCPY2D linear(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return (CUDA_MEMCPY2D){.srcDevice = from, .dstDevice = to, .WidthInBytes = size, .Height = 1};
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return copy(linear(to, from, size), NULL, true);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy(linear(to, from, size), stream, false);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return cuMemcpyAsync((CUdeviceptr)to, from, size, stream);
}

CUresult cuMemcpy2DUnaligned(const CUDA_MEMCPY2D *c) { return copy(*c, NULL, true); }

static CUresult fill(CUdeviceptr to, unsigned value, unsigned size, size_t count, CUstream stream)
{
    return submit(stream, (Command){.type = CU_GRAPH_NODE_TYPE_MEMSET, .fill = {to, 0, value, size, count, 1}});
}

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) { return fill(to, value, 1, count, NULL); }
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) { return fill(to, value, 4, count, NULL); }

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    return fill(to, value, 4, count, stream);
}
