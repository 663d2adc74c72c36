/* Runs commands one at a time on CUDA's driver API, with memory at the recorded addresses. The
 * driver is opened at run time, so this builds with no CUDA toolkit. */
#include <dlfcn.h>
#include <signal.h>
#include <unistd.h>

#include "support.h"

typedef struct { unsigned x, y, z; } Dim;
typedef struct { uint64_t id; int value[16]; } Attribute; /* CUlaunchAttribute */

typedef struct { /* CUlaunchConfig */
    Dim grid, block;
    unsigned shared_bytes;
    void *stream;
    Attribute *attributes;
    unsigned attribute_count;
} Config;

typedef struct { /* CUDA_MEMCPY2D */
    struct {
        size_t x, y, memory_type;
        const void *host, *device, *array;
        size_t pitch;
    } source, target;
    size_t width, height;
} Copy2D;

#define FUNCTIONS(F)                                                                    \
    F(cuInit, unsigned)                                                                 \
    F(cuGetErrorName, int, const char **)                                               \
    F(cuDeviceGetCount, int *)                                                          \
    F(cuDeviceGetName, char *, int, int)                                                \
    F(cuDevicePrimaryCtxRetain, void **, int)                                           \
    F(cuCtxSetCurrent, void *)                                                          \
    F(cuCtxSetLimit, int, size_t)                                                       \
    F(cuCtxSynchronize, void)                                                           \
    F(cuMemGetAllocationGranularity, size_t *, const void *, int)                       \
    F(cuMemAddressReserve, uint64_t *, size_t, size_t, uint64_t, uint64_t)              \
    F(cuMemCreate, uint64_t *, size_t, const void *, uint64_t)                          \
    F(cuMemRelease, uint64_t)                                                           \
    F(cuMemMap, uint64_t, size_t, size_t, uint64_t, uint64_t)                           \
    F(cuMemUnmap, uint64_t, size_t)                                                     \
    F(cuMemSetAccess, uint64_t, size_t, const void *, size_t)                           \
    F(cuMemcpy, void *, const void *, size_t)                                           \
    F(cuMemcpy2DUnaligned_v2, const Copy2D *)                                           \
    F(cuMemsetD8_v2, void *, uint8_t, size_t)                                           \
    F(cuMemsetD16_v2, void *, uint16_t, size_t)                                         \
    F(cuMemsetD32_v2, void *, uint32_t, size_t)                                         \
    F(cuMemsetD2D8_v2, void *, size_t, uint8_t, size_t, size_t)                         \
    F(cuMemsetD2D16_v2, void *, size_t, uint16_t, size_t, size_t)                       \
    F(cuMemsetD2D32_v2, void *, size_t, uint32_t, size_t, size_t)                       \
    F(cuModuleLoadData, void **, const void *)                                          \
    F(cuModuleGetFunction, void **, void *, const char *)                               \
    F(cuModuleGetGlobal_v2, char **, size_t *, void *, const char *)                    \
    F(cuFuncGetAttribute, int *, int, void *)                                           \
    F(cuFuncSetAttribute, void *, int, int)                                             \
    F(cuLaunchKernelEx, const Config *, void *, void **, void **)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
FUNCTIONS(DECLARE)

enum { OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801, UNIFIED_MEMORY = 4 };
enum { MAX_DYNAMIC_SHARED_BYTES = 8, CLUSTER_WIDTH = 11, NON_PORTABLE_CLUSTER_SIZE = 14 };

#define CU(name, ...) \
    check_cuda(name ? name(__VA_ARGS__) : NOT_SUPPORTED, #name, __FILE__, __LINE__)
#define LAUNCH(kernel, config, ...) launch(kernel, config, (void *[]){__VA_ARGS__}, __LINE__)
#define CONFIG(...) (&(Config){__VA_ARGS__})
#define POINTER(value) (&(void *){value})

static inline void check_cuda(int status, const char *what, const char *file, int line)
{
    const char *name = "an error";
    if (status && cuGetErrorName)
        cuGetErrorName(status, &name);
    if (status)
        fail("%s:%d: %s ended in %s (%d)", file, line, what, name, status);
}

/* The recorded addresses may be taken. A new process has another layout, so it may get them. */
pid_t first_process;

static void start_again(int unused)
{
    execl("/proc/self/exe", "repro", NULL);
    _exit(unused);
}

__attribute__((constructor)) static void count_starts(void)
{
    char starts[16];
    snprintf(starts, sizeof starts, "%d", 1 + atoi(getenv("REPRO_STARTS") ?: "0"));
    setenv("REPRO_STARTS", starts, 1);
    first_process = getpid();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = start_again, .sa_flags = SA_NODEFER}, NULL);
}

/* Where it cannot run, the program says nothing about the kernels. */
static inline void cannot_run(const char *why)
{
    printf("INCOMPLETE: %s\n", why);
    _exit(3);
}

static inline void reserve(uint64_t start, size_t size)
{
    uint64_t given;
    CU(cuMemAddressReserve, &given, size, 0, start, 0);
    if (given == start)
        return;
    if (atoi(getenv("REPRO_STARTS")) >= 8)
        cannot_run("the recorded addresses are taken; in a debugger, turn address randomisation on");
    kill(first_process, SIGUSR1);
    _exit(0);
}

int gpu, memory_properties[8] = {1, 0, 1}; /* CUmemAllocationProp: pinned, on a device */
size_t page_size;

/* DEVICE is a number or a part of a name. Without it: the recorded GPU, or the first. */
static inline void open_gpu(const char *recorded)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    const char *wanted = getenv("DEVICE") && *getenv("DEVICE") ? getenv("DEVICE") : NULL;
    int count = 0, is_number = wanted && strlen(wanted) < 3 && !wanted[strspn(wanted, "0123456789")];
    char name[256];
    if (!driver)
        cannot_run("this needs NVIDIA's driver, and libcuda.so.1 was not found");
#define LOOK_UP(name, ...) name = dlsym(driver, #name);
    FUNCTIONS(LOOK_UP)
    if (cuInit(0) || cuDeviceGetCount(&count) || !count)
        cannot_run("this needs an NVIDIA GPU, and the driver found none");
    for (gpu = 0; gpu < count; gpu++) {
        CU(cuDeviceGetName, name, sizeof name, gpu);
        if (is_number ? atoi(wanted) == gpu : !!strstr(name, wanted ?: recorded))
            break;
    }
    if (gpu == count && wanted)
        cannot_run("no GPU fits DEVICE; `nvidia-smi -L` lists them");
    memory_properties[3] = gpu %= count;
    CU(cuDeviceGetName, name, sizeof name, gpu);
    printf("running on %s\n", name);
}

/* This comes after the reservations, since a context's own memory could take their addresses. */
static inline void make_context(void)
{
    void *context;
    CU(cuDevicePrimaryCtxRetain, &context, gpu);
    CU(cuCtxSetCurrent, context);
    CU(cuMemGetAllocationGranularity, &page_size, memory_properties, 0);
}

/* Small allocations share mapped pages, which stay until their room or their address is needed. */
struct Pages {
    uint64_t start, end;
    long users;
} *mapped;
size_t mapped_count;

static inline struct Pages *next_mapped(uint64_t start, uint64_t end)
{
    struct Pages *lowest = NULL;
    for (struct Pages *each = mapped; each < mapped + mapped_count; each++)
        if (each->start < end && start < each->end && (!lowest || each->start < lowest->start))
            lowest = each;
    return lowest;
}

static inline void unmap_unused(uint64_t start, uint64_t end)
{
    for (struct Pages *each; (each = next_mapped(start, end));) {
        start = each->end;
        if (each->users <= 0) {
            CU(cuMemUnmap, each->start, each->end - each->start);
            *each = mapped[--mapped_count];
        }
    }
}

static inline uint64_t create_physical(size_t size)
{
    uint64_t physical;
    int status = cuMemCreate(&physical, size, memory_properties, 0);
    if (status == OUT_OF_MEMORY)
        unmap_unused(0, UINT64_MAX);
    if (status)
        CU(cuMemCreate, &physical, size, memory_properties, 0);
    return physical;
}

static inline char *map(uint64_t start, size_t size, uint64_t physical, size_t offset)
{
    unmap_unused(start, start + size);
    CU(cuMemMap, start, size, offset, physical, 0);
    CU(cuMemSetAccess, start, size, (int[]){1, gpu, 3}, 1); /* this device reads and writes */
    mapped = realloc(mapped, (mapped_count + 1) * sizeof *mapped);
    mapped[mapped_count++] = (struct Pages){start, start + size, 1};
    return (char *)start;
}

/* So that what was there before cannot pass for a result. */
static inline void poison(char *memory, size_t size) { CU(cuMemsetD8_v2, memory, 0xcb, size); }

static inline void count_users(uint64_t start, uint64_t end, int more)
{
    for (struct Pages *each; start < end && (each = next_mapped(start, end)); start = each->end)
        each->users += more;
}

/* As cuMemAlloc, but at this address. */
static inline char *allocate(uint64_t address, size_t size)
{
    uint64_t start = address / page_size * page_size;
    uint64_t end = (address + size + page_size - 1) / page_size * page_size;
    count_users(start, end, 1);
    while (start < end) {
        struct Pages *held = next_mapped(start, end), next = held ? *held : (struct Pages){end, end, 0};
        if (start < next.start) {
            uint64_t physical = create_physical(next.start - start);
            map(start, next.start - start, physical, 0);
            CU(cuMemRelease, physical); /* it now lasts as long as its mapping */
        }
        start = next.end;
    }
    poison((char *)address, size);
    return (char *)address;
}

static inline void release(char *memory, size_t size)
{
    count_users((uint64_t)memory, (uint64_t)memory + size, -1);
}

static inline void copy(char *to, Shape target, const char *from, Shape source)
{
    if (source.rows * source.slices == 1 && target.rows * target.slices == 1) {
        CU(cuMemcpy, to, from, source.width);
        return;
    }
    for (size_t slice = 0; slice < source.slices; slice++) {
        Copy2D rows = {
            {0, 0, UNIFIED_MEMORY, NULL, from + slice * source.slice_pitch, NULL, source.row_pitch},
            {0, 0, UNIFIED_MEMORY, NULL, to + slice * target.slice_pitch, NULL, target.row_pitch},
            source.width,
            source.rows,
        };
        CU(cuMemcpy2DUnaligned_v2, &rows);
    }
}

static inline Shape without_gaps(Shape shape)
{
    return ROWS(shape.width, shape.rows, shape.width, shape.slices, shape.width * shape.rows);
}

/* Host memory that lasts until the next transfer. */
static inline char *staging(Shape shape)
{
    static char *memory;
    free(memory);
    if (!(memory = malloc(shape.width * shape.rows * shape.slices + 1)))
        fail("no room for a transfer");
    return memory;
}

static inline void upload(char *to, const char *data, Shape shape)
{
    char *bytes = staging(shape);
    load(bytes, data, without_gaps(shape));
    copy(to, shape, bytes, without_gaps(shape));
}

static inline char *download(const char *from, Shape shape)
{
    char *bytes = staging(shape);
    copy(bytes, without_gaps(shape), from, shape);
    return bytes;
}

static inline void require_cluster(void *kernel, Dim blocks)
{
    unsigned sizes[] = {blocks.x, blocks.y, blocks.z};
    for (int axis = 0, compiled_in; axis < 3; axis++) {
        CU(cuFuncGetAttribute, &compiled_in, CLUSTER_WIDTH + axis, kernel);
        if (sizes[axis] && !compiled_in)
            CU(cuFuncSetAttribute, kernel, CLUSTER_WIDTH + axis, sizes[axis]);
    }
}

static inline void launch(void *kernel, const Config *config, void **arguments, int line)
{
    check_cuda(cuLaunchKernelEx(config, kernel, arguments, NULL), "the launch", "repro.c", line);
    check_cuda(cuCtxSynchronize(), "the kernel", "repro.c", line);
}
