/* OpenMP's capture rules, as its table names them. docs/format.md describes their notes. */
#pragma once
#include "table.h"
#include "ranges.h"
#include "tally.h"

/* Rules are for the program's calls: the runtime's own belong to the call around them. */
static inline bool by_program(const Thread *t) { return !t->nesting.in_runtime; }

static inline bool ranges_overlap(Range a, Range b) { return a.start - b.start < b.size || b.start - a.start < a.size; }
static inline bool is_within(Range range, Range block)
{
    return range.start >= block.start && range.start + range.size <= block.start + block.size;
}
static const Range ALL_MEMORY = {0, SIZE_MAX, 0};

/* runtime.c: questions for libomptarget and libomp. */
enum { ON_HOST = -1 };

#define KNOWN_RUNTIMES "it knows those of LLVM 16 to 23, and Intel's"

/* Then its calls are recorded, but what they did to memory is not worked out. */
extern bool runtime_is_unknown, copies_back_all;
void keep_info_level(uint32_t level);
void *entry_of(int function); /* as the program calls it: hooked */
/* True for Intel's runtime while it is recorded, once these dependences are met. */
bool waits_in_place(int count, void *dependences, int more, void *others);
struct kernel_args *without_nowait(const struct kernel_args *args, struct kernel_args *copy);

/* Of libomptarget, or of a library that it uses. */
void *runtime_symbol(const char *name);
/* True once in each recording. */
bool is_first_time(const Thread *t, uint64_t *done_in);
/* Reports a runtime that is not known. */
void check_runtime(Thread *t);
/* The device address that a kernel gets for this pointer, or 0 if it finds no block. */
uintptr_t look_up_pointer(int device, uintptr_t pointer);
/* Writes the "placement" note. Both give the device's number, or ON_HOST. */
int place_routine(Thread *t, int device);
int place_construct(Thread *t, int64_t device);
/* Of a construct's device, with the default resolved; or ON_HOST. */
int device_number(int64_t device);
bool is_host(int device);
/* Waits for what the current task has left running on a device. */
void finish_nowait(void);
/* The caller frees it. NULL unless the name is one of C++. */
char *demangle(const char *name);
void warn_of_foreign_queue(Thread *t);

/* threads.c: writes the "thread" note of a launch that may run on the host plugin. */
void note_thread_state(Thread *t, int device);

/* images.c */
extern bool unified_memory;

void capture_images(Thread *t, const void *descriptor);
void forget_images(Thread *t, const void *descriptor);
void note_requirements(Thread *t, uint64_t flags);
uint32_t kernel_label(Thread *t, const void *key);
bool is_descriptor(Thread *t, const void *address);
void learn_entries(Thread *t, const void *descriptor);
const char *kernel_name_at(const void *key);
extern Ranges omp_globals;
static inline Range global_at(Range range) { return find_range(&omp_globals, range); }
/* The kinds of device that there are images for. */
#define HOST_PLUGIN "host plugin"
#define AMD_GPU "AMD GPU"
const char *image_targets(void);
/* The one that this device runs. */
const char *target_of_device(int device);
bool is_host_plugin(int device);

/* names.c: the caller frees it. */
char *readable_kernel_name(const char *symbol);

/* blocks.c: what is mapped, and what both sides can use. */
/* A block's tag. */
enum {
    PERMANENT = 1, /* it is a global */
    SAVED = 2,     /* the trace has all its bytes, so a read-back can be checked */
    UNSEEN = 4,    /* no recorded call has left it mapped, so its extent is not known */
    UNSENT = 8,    /* it was mapped without data */
    REFERENCE = 16, /* once for each that data calls hold */
};

/* Says that the runtime may have mapped or unmapped something which is not remembered here. */
void distrust_blocks(void);
extern bool blocks_are_distrusted;
/* Whether the remembered blocks are exact. Once false, it stays so. */
static inline bool is_certain(const Thread *t) { return !LOAD(blocks_are_distrusted) && !t->session->mid_run; }
/* `base` is where the block's array begins: before the block, for a section such as p[8:8]. */
enum { UNKNOWN_BASE = 0 };
void remember_block(int device, Range block, uintptr_t base);
void count_reference(int device, Range within, int change);
void forget_blocks(void);
/* Says where a new block lies on the device: a kernel may tell the program. */
void note_block(Thread *t, int device, Range block);
Range block_in(int device, uintptr_t start, size_t size, bool is_certain);

/* The mapped block that overlaps the range, if any. A Range would be passed through memory. */
static inline Range block_at(int device, Range range, bool is_certain)
{
    return block_in(device, range.start, range.size, is_certain);
}

Range first_block_in(int device, Range range, bool is_certain);
/* The block that a pointer finds from outside, as p finds p[8:8]. */
Range section_after(int device, uintptr_t pointer, bool is_certain);
bool still_mapped(int device, Range block);
/* Says that the program now knows `on_device`, the device's address of `on_host`. */
void note_exposure(Thread *t, int device, int item, Range block, uintptr_t on_host, uintptr_t on_device);
/* The address before this block that use_device_ptr gave the program, or 0. */
uintptr_t exposed_base(uintptr_t on_host, uintptr_t on_device);
/* The reverse: where the last section with this base lay on the device, or 0. */
uintptr_t section_with_base(uintptr_t base);
void note_mapped_pointer(Thread *t, int device, const void *on_host, const void *on_device);
void remember_shared(const void *start, size_t size);
void forget_shared(const void *start);
bool has_shared(void);
Range shared_at(const void *address);
/* The shared block that the next word of `bytes` points into, if any. Moves `bytes` past it. */
Range next_shared_in(Range *bytes);

/* copies.c */
typedef struct {
    const uint8_t *array;
    size_t element;
    int dimensions;
    const uint64_t *volume, *offsets, *shape;
} Box;

/* True if the destination is to be captured. */
bool begin_copy(Thread *t, int to, int from, Box source);
void capture_box(Thread *t, const char *role, Box box);

/* constructs.c: the calls that take a list of maps. */
typedef struct {
    int32_t count;
    void **bases, **begins;
    int64_t *sizes;
    uint64_t *types;
} Lists;

typedef struct {
    void *base, *begin;
    int64_t size;
    uint64_t type;
    const char *name;  /* of a component */
    Range block;       /* the mapping that it is in */
    Range written;     /* host memory that the call changes, mapped or not */
    uint8_t effects;
    bool enters, leaves; /* whether the call maps it, and unmaps it */
    bool has_mapper;
    bool repeats; /* another item of the call maps the same block, and is the one to move bytes */
    bool uncounted; /* it adds nothing to its block's count, so it is both the first and the last */
} Map;

#define MEMBER_OF_FIRST (1ull << 48)

static inline bool is_member(const Map *map) { return map->type >= MEMBER_OF_FIRST; }

/* Most calls have so few that a search of their maps beats a tree. */
enum { FEW_MAPS = 12 };

/* One call of a user-defined mapper. */
typedef struct {
    int item;
    bool leaves;
    size_t start, end; /* of its components in `maps` */
} MapperRun;

typedef struct Construct {
    enum { DATA_BEGIN, DATA_END, DATA_UPDATE, LAUNCH } kind;
    bool nowait, followed, is_serialized;
    int device;
    Lists lists;
    Range parameters; /* of a launch that has no lists */
    Map *maps; /* the items, then the components that mappers push */
    size_t map_count, map_room;
    Ranges fresh, freed; /* the blocks that its maps make and end, past the first FEW_MAPS */
    void **mappers, **mapper_wrappers;
    MapperRun *runs;
    int run_count;
    struct Construct *outer;
    struct kernel_args *kernel_args; /* a copy that holds the wrappers */
} Construct;

Range packed_parameters(Thread *t, const struct launch_params *packed);
void begin_construct(Thread *t, Construct *c, int64_t device, Lists lists, void ***mappers);
void note_variables(Thread *t, const Construct *c, const void *key, const struct kernel_args *args);
Answer **variables_of_kernel(const void *key, const char **symbol);
bool has_other_image(void); /* than for the host plugin */
void begin_kernel(Thread *t, Construct *c, int64_t device, struct kernel_args **args);
/* Reports a call that the program makes in the middle of a kernel, and that will not replay. */
void note_interruption(Thread *t);
void end_construct(Thread *t, Construct *c, int status);
/* After a data call that is not recorded: remembers what use_device_ptr gave. See `exposed_base`. */
void track_exposures(int64_t device, Lists lists);
bool can_read_lists(Thread *t, Lists lists, void **mappers);
/* The "maps" note of a synthetic call, which has this effect on each item. */
void put_effects(Thread *t, int count, unsigned effects);
/* All zeros. */
Map *append_map(Construct *c);

/* claims.c: around each call that may map or unmap. Claims that clash make the blocks distrusted. */
void claim_items(const Construct *c); /* which is their owner */
void claim_device(const void *owner, int device);
void drop_claims(const void *owner);

/* maps.c: what the runtime does for one map. */
void before_map(Thread *t, Construct *c, Map *map);
/* What depends on the items that follow it. */
void review_item(Thread *t, Construct *c, Map *map);
void reach_stored_shared(Thread *t, Construct *c);
void after_map(Thread *t, Construct *c, Map *map);

/* launch_outputs.c */
void serialize_construct(Thread *t, Construct *c);
static inline bool sanitizes(const Thread *t) { return unlikely(t->session->sanitize) && !t->session->calls_only; }
/* The host's bytes that map(from:) may be about to overwrite. */
void put_threatened_bytes(Thread *t, const Construct *c);
void put_reached_blocks(Thread *t, const Construct *c, bool is_before);
void end_serialized(Thread *t, const Construct *c);

/* outside_writes.c */
/* False if writes to the block will not be captured. */
bool watch_exposed(const Thread *t, int device, Range block, uintptr_t address);
void forget_exposed(void);
/* So that a snapshot knows which blocks to watch. */
void remember_taken(uintptr_t on_host);
bool was_taken(Range block);
/* Before a call's entry. `lists` are a data directive's, or NULL. Give the result to `copy_exposed`. */
bool capture_outside_writes(Thread *t, const Lists *lists, const void *mappers);
void copy_exposed(Thread *t, bool is_at_work);

/* host_extents.c */
typedef struct {
    Range range; /* an allocation, or else from the pointer to the end of what it lies in */
    enum { IN_ALLOCATION, IN_OWN_VARIABLES, IN_OTHER_MEMORY } kind;
} Extent;

/* The process's memory, as far as it has been looked at. */
typedef struct {
    uintptr_t lowest_frame; /* of the program's, on this thread's stack */
    struct Area *areas;
    size_t count;
    bool was_read;
} HostLayout;

Extent extent_at(Thread *t, HostLayout *layout, uintptr_t pointer);
void free_layout(HostLayout *layout);

/* map_bounds.c */
void check_map_bounds(Thread *t, const Construct *c);

/* unified.c */
void remember_reference(const void *slot);
void follow_declared_range(const Construct *c, const Map *map);
/* Adds maps that the runtime never sees, whose `written` has one of these tags. */
enum { IS_REACHED = 1, IS_GUESS };
void reach_host_memory(Thread *t, Construct *c);
void put_host_range(Thread *t, const char *role, Range range);

/* tasks.c: numbers, which are 0 if the thread is in no target task that is known. */
typedef struct {
    uint64_t number, parent, team;
} TargetTask;

TargetTask current_target_task(void);
void note_target_task(Thread *t);

/* host_watch.c */
void watch_copied_ranges(Thread *t, const Construct *c);
void check_watched_ranges(Thread *t);
/* Checks those that overlap `range` for the last time: a call may be about to write there. */
void release_watched_ranges(Thread *t, Range range);
/* Those of a task's children, or with no `parent`, of the whole team. */
void forget_watched_ranges(uint64_t team, uint64_t parent);

/* mappers.c */
void reroute_mappers(Construct *c, void ***mappers);
void add_component(Thread *t, void *base, void *begin, int64_t size, uint64_t type,
                   const char *name);
void end_mappers(Thread *t, Construct *c);

#include "snapshots.h"
