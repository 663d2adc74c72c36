/* The snapshot of what is on the devices when a recording begins: see core/snapshot.h.
 *
 * Attached pointers and globals let a kernel reach any block, so all are described at once.
 */
#pragma once

/* snapshot_table.c: the runtime's own table of mappings, by device address. */
typedef struct {
    int device;
    uintptr_t host, address;
    size_t size;
    uint64_t count, holds; /* the count is 0 for one that is never unmapped */
    bool is_permanent;
    char name[128];
} Row;

typedef struct {
    Row *rows;
    size_t count;
} Table;

#define EACH(row, table) for (const Row *row = (table)->rows; row < (table)->rows + (table)->count; row++)

Table read_table(void);
const Row *row_at(const Table *table, uintptr_t address);

/* block_index.c: finds one block by its device address, where reading the table would take long. */
void index_block(Range on_host, uintptr_t address);
/* Its size is 0 unless it was indexed and is still mapped. It has no counts and no name. */
Row indexed_row(int device, uintptr_t address);
/* Whether an attached pointer with this value could be that of an indexed block. */
bool is_near_indexed_block(uintptr_t address);

/* reach.c */
typedef struct {
    int device;
    bool has_table; /* otherwise blocks are looked up in the index */
    Table table;
    Ranges seen;
    Row *found; /* a raw allocation is a row with no host address */
    size_t count;
} Reach;

Reach begin_reach(const Thread *t, int device);
void end_reach(Reach *reach);
void need_table(const Thread *t, Reach *reach);
/* These two give a row with no size if there is none. */
Row row_on_device(const Reach *reach, uintptr_t address);
/* The block that an attached pointer leads to. It may point outside, as p does for p[8:8]. */
Row attached_row(Thread *t, Reach *reach, uintptr_t slot, uintptr_t on_device);
/* These add to `found`. Constants are left out. */
void add_variable(const Thread *t, Reach *reach, uintptr_t host);
void add_globals(const Thread *t, Reach *reach);
void follow_value(Reach *reach, uintptr_t value);
void follow_words(Thread *t, Reach *reach, uintptr_t host, const uint8_t *bytes, size_t size);
/* Gives its bytes, which the caller frees, or NULL if they cannot be read. */
uint8_t *follow_row(Thread *t, Reach *reach, Row row);

/* snapshot_images.c */
void track_library(Thread *t, const void *descriptor);
void untrack_library(const void *descriptor);
void describe_libraries(Thread *t);
const char *idle_kernel_name(const void *key);

/* snapshot_allocations.c. `t` is NULL for a call that is not recorded. */
typedef void Allocator(Thread *t, const void *result, uint64_t size, int32_t device);
typedef void Deallocator(Thread *t, const void *result, void *start, int32_t device);

typedef struct Raw {
    struct Raw *next, *previous;
    void *start;
    size_t size;
    int device;
    Allocator *make;
    Deallocator *free;
    uint64_t made_in;
    bool is_partial; /* it is from before the attach, and may be larger */
    bool defined;    /* a snapshot has written all its bytes */
} Raw;

void track_allocation(Thread *t, Raw allocation);
void untrack_allocation(void *start);
Raw allocation_holding(const void *address);
bool adopt_allocation(void *start, size_t size, int device);
/* Copies, which the caller frees. With `claim`, they count as made and defined from now on. */
Raw *list_allocations(size_t *count, bool claim);

/* snapshot_contents.c */
static inline bool is_address(uintptr_t word) { return word >= PAGE && word >> 47 == 0; }
static const uintptr_t FURTHEST_BEFORE = 1ull << 36; /* that a pointer lies from its section */
/* The block that this attached pointer leads to, or NULL if the word is none. */
const Row *pointee(Thread *t, const Table *table, int device, uintptr_t slot, uintptr_t on_device);
typedef enum { WRITE_IT, CHECK_IT } Intent;
void put_block(Thread *t, Reach *reach, const Row *row, Intent intent);

/* workers.c */
extern uint64_t unrecorded_work; /* counts it */

void begin_work(void);
void end_work(bool recorded);
/* Whether no other thread is at work. */
bool sole_work(void);
/* Work that was not recorded has finished. */
void saw_work(void);
void pause_others(Thread *t);
void resume_others(void);

/* snapshot_state.c */
void describe_devices(Thread *t);
/* The same, but it may leave contents stale after a call that replay skips. True if it did. */
bool describe_lazily(Thread *t);
/* After a launch: reads back what was saved, so that a replay can check it. */
void check_devices(Thread *t);

/* snapshot_stale.c: each save also describes the devices. */
void save_source(Thread *t, const void *address, int device);
void save_items(Thread *t, int64_t device, Lists lists, void **mappers, bool is_launch);
/* For device memory that is given out anew. */
void forget_saved(Range memory);
/* Reads back what this thread's last launch could reach. The others must be paused. */
void check_reached(Thread *t);

/* snapshot_addresses.c: each also describes the devices. */
void require_address(Thread *t, const void *address, int device);
void require_association(Thread *t, void *start, size_t size, int device);
void require_arguments(Thread *t, int64_t device, Lists lists, void **mappers);
void require_kernel_arguments(Thread *t, int64_t device, const struct kernel_args *args);
