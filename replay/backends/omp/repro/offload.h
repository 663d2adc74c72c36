/* libomptarget's entry points, and short ways to call them as a compiler does. */
#include "support.h"

enum {
    TO = 0x1, FROM = 0x2, ALWAYS = 0x4, DELETE = 0x8, PTR_AND_OBJ = 0x10, TARGET_PARAM = 0x20,
    RETURN_PARAM = 0x40, PRIVATE = 0x80, LITERAL = 0x100, IMPLICIT = 0x200, CLOSE = 0x400,
    ND_DESC = 0x800, PRESENT = 0x1000, OMPX_HOLD = 0x2000, ATTACH = 0x4000, FB_NULLIFY = 0x8000,
};
#define NON_CONTIG (1ull << 44)
#define MEMBER_OF(item) ((item + 1ull) << 48)

typedef void Mapper(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name);

typedef struct {
    uint32_t x, y, z;
} Dim3;

typedef struct {
    uint32_t version, count;
    void **bases, **begins;
    int64_t *sizes, *types;
    void **names;
    Mapper **mappers;
    uint64_t trip_count, flags;
    Dim3 teams, threads;
    uint32_t shared_memory;
} KernelArgs;

typedef void DataCall(void *loc, int64_t device, int32_t count, void **bases, void **begins,
                      int64_t *sizes, int64_t *types, void **names, Mapper **mappers);

DataCall __tgt_target_data_begin_mapper, __tgt_target_data_end_mapper,
    __tgt_target_data_update_mapper;
int __tgt_target_kernel(void *loc, int64_t device, int32_t teams, int32_t threads, void *kernel,
                        KernelArgs *arguments);
int __tgt_target_kernel_replay(void *loc, int64_t device, void *kernel, void *memory, int64_t size,
                               void **arguments, int64_t *offsets, int32_t count, int32_t teams,
                               int32_t threads, uint64_t trip_count);
unsigned llvmLaunchKernel(void *kernel, Dim3 grid, Dim3 block, void *arguments, size_t shared_memory,
                          void *stream);
void __tgt_push_mapper_component(void *handle, void *base, void *begin, int64_t size, int64_t type,
                                 void *name);
void __tgt_register_lib(void *descriptor), __tgt_unregister_lib(void *descriptor);
void __tgt_rtl_init(void), __tgt_rtl_deinit(void), __tgt_init_all_rtls(void);
int omp_get_num_devices(void), omp_get_num_procs(void);
void omp_set_num_threads(int), omp_set_num_teams(int), omp_set_teams_thread_limit(int),
    omp_set_dynamic(int), omp_set_max_active_levels(int), omp_set_schedule(int, int);
void *omp_target_alloc(size_t, int), *llvm_omp_target_alloc_device(size_t, int),
    *llvm_omp_target_alloc_host(size_t, int), *llvm_omp_target_alloc_shared(size_t, int);
void *omp_target_alloc_device(size_t, int), *omp_target_alloc_host(size_t, int), /* Intel's */
    *omp_target_alloc_shared(size_t, int), *ompx_target_aligned_alloc(size_t, size_t, int),
    *ompx_target_aligned_alloc_device(size_t, size_t, int),
    *ompx_target_aligned_alloc_host(size_t, size_t, int),
    *ompx_target_aligned_alloc_shared(size_t, size_t, int),
    *ompx_target_aligned_alloc_shared_with_hint(size_t, size_t, int, int);
void omp_target_free(void *, int), llvm_omp_target_free_device(void *, int),
    llvm_omp_target_free_host(void *, int), llvm_omp_target_free_shared(void *, int);
int omp_target_memcpy(void *, const void *, size_t, size_t, size_t, int, int);
int omp_target_memcpy_rect(void *, const void *, size_t, int, const size_t *, const size_t *,
                           const size_t *, const size_t *, const size_t *, int, int);
void *omp_target_memset(void *, int, size_t, int), *omp_get_mapped_ptr(const void *, int);
int omp_target_associate_ptr(const void *, const void *, size_t, size_t, int);
int omp_target_disassociate_ptr(const void *, int);
void *llvm_omp_target_lock_mem(void *, size_t, int), llvm_omp_target_unlock_mem(void *, int);

#define HOST omp_get_num_devices()
#define REQUIRE(...) ((__VA_ARGS__) ? (void)0 : fail("repro.c:%d: %s", __LINE__, #__VA_ARGS__))

/* A value of your own overrules the recording's. */
static inline int is_as_recorded(const char *variable, const char *recorded)
{
    return !strcmp(getenv(variable) ? getenv(variable) : "", recorded);
}

/* Devices are numbered from DEVICE on, in the order of their first use. */
static inline int choose_offload_device(int rank)
{
    int number = rank + (getenv("DEVICE") ? atoi(getenv("DEVICE")) : 0);
    if (number < 0 || number >= omp_get_num_devices())
        fail("there is no OpenMP device %d that can run these images", number);
    return number;
}

typedef struct {
    uint64_t zero;
    uint16_t version, kind;
    uint32_t flags;
    void *address;
    const char *name;
    uint64_t size, data, auxiliary;
} Entry;

typedef struct { /* up to LLVM 19 */
    void *address;
    const char *name;
    uint64_t size;
    uint32_t flags, data;
} OldEntry;

typedef struct {
    char *start;
    size_t size;
} Image;

#define LIST(type, ...) (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})

static inline void *register_images(const Image *images, size_t images_size, const void *entries,
                                    size_t entries_size)
{
    size_t count = images_size / sizeof *images;
    char *table = memcpy(room(entries_size, 0), entries, entries_size);
    void **descriptor = (void **)room(32 * (count + 1), 0);
    memcpy(descriptor, (void *[]){(void *)count, descriptor + 4, table, table + entries_size}, 32);
    for (size_t i = 0; i < count; i++) {
        char *start = images[i].start, *end = start + images[i].size;
        memcpy(descriptor + 4 * (i + 1), (void *[]){start, end, table, table + entries_size}, 32);
    }
    __tgt_register_lib(descriptor);
    return descriptor;
}

typedef struct {
    void *base, *begin;
    int64_t size;
    uint64_t type;
    Mapper *mapper;
} Map;

#define MAPS(...) LIST(Map, __VA_ARGS__)
#define NO_MAPS NULL, 0

KernelArgs lists; /* of the last call: use_device_ptr leaves its answers in their bases */

static inline void make_lists(const Map *maps, size_t size)
{
    size_t count = lists.count = size / sizeof *maps;
    lists.bases = realloc(lists.bases, 5 * 8 * count + 8);
    lists.begins = lists.bases + count;
    lists.sizes = (int64_t *)(lists.begins + count);
    lists.types = lists.sizes + count;
    lists.mappers = (Mapper **)(lists.types + count);
    for (size_t i = 0; i < count; i++) {
        lists.bases[i] = maps[i].base;
        lists.begins[i] = maps[i].begin;
        lists.sizes[i] = maps[i].size;
        lists.types[i] = maps[i].type;
        lists.mappers[i] = maps[i].mapper;
    }
}

static inline void map_data(DataCall *call, int device, const Map *maps, size_t size)
{
    make_lists(maps, size);
    call(NULL, device, lists.count, lists.bases, lists.begins, lists.sizes, lists.types, NULL,
         lists.mappers);
}

static inline void launch(int device, int teams, int threads, void *kernel, KernelArgs arguments,
                          const Map *maps, size_t size)
{
    make_lists(maps, size);
    arguments.count = lists.count;
    arguments.bases = lists.bases;
    arguments.begins = lists.begins;
    arguments.sizes = lists.sizes;
    arguments.types = lists.types;
    arguments.mappers = lists.mappers;
    if (__tgt_target_kernel(NULL, device, teams, threads, kernel, &arguments))
        fail("the device declined a kernel");
}

/* The program's mappers are host code. Each run of `mapper` pushes what one of theirs did. */
static struct Pushes {
    struct Pushes *next;
    size_t count;
    Map maps[];
} *first_pushes, **last_pushes = &first_pushes;

static inline void mapper_will_push(const Map *maps, size_t size)
{
    struct Pushes *pushes = calloc(1, sizeof *pushes + size);
    if ((pushes->count = size / sizeof *maps))
        memcpy(pushes->maps, maps, size);
    *last_pushes = pushes;
    last_pushes = &pushes->next;
}

static inline void mapper(void *handle, void *base, void *begin, int64_t size, int64_t type, void *name)
{
    struct Pushes *pushes = first_pushes;
    (void)base, (void)begin, (void)size, (void)type, (void)name;
    for (Map *map = pushes->maps; map < pushes->maps + pushes->count; map++)
        __tgt_push_mapper_component(handle, map->base, map->begin, map->size, map->type, NULL);
    if (!(first_pushes = pushes->next))
        last_pushes = &first_pushes;
    free(pushes);
}

/* The runtime reads the pointers that it attaches from host memory. */
static inline void set_pointer(char *slot, char *live, uint64_t recorded)
{
    memcpy(slot, &live, sizeof live);
    relocate(recorded, 0, live);
}
