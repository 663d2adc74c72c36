/* Memory that kernels are given by address: SVM, Intel's unified shared memory (USM), and buffers
 * that have a device address. */
#pragma once

typedef enum { SVM, DEVICE_USM, HOST_USM, SHARED_USM, BUFFER } AllocationKind;

typedef struct Allocation {
    AllocationKind kind;
    uint8_t *start;
    size_t size;
    void *context, *device, *buffer;
    uint64_t flags; /* of SVM */
    unsigned alignment;
    bool is_behind_buffer; /* commands that name the buffer change it too */
    bool is_direct;        /* in a Reach: an argument leads to it */
    struct Allocation *next, *previous;
    uint64_t made_in;         /* a segment */
    uint64_t saved;           /* the epoch of its contents in the trace */
    uint64_t hash, hashed_in; /* of the bytes that a replay has there, and that epoch */
    size_t exposed_at;        /* its place among the exposed ones, counted from 1 */
    uint64_t visited;
    struct Watch *watch; /* of device USM on a CPU */
} Allocation;

/* The host reads and writes it with no call. */
static inline bool is_host_visible(const Allocation *a)
{
    return a->kind == HOST_USM || a->kind == SHARED_USM || a->flags & CL_MEM_SVM_FINE_GRAIN_BUFFER;
}

static inline bool is_usm(const Allocation *a) { return a->kind >= DEVICE_USM && a->kind <= SHARED_USM; }

static inline Extent extent_of_allocation(const Allocation *a)
{
    return (Extent){a->buffer, a->buffer ? 0 : (size_t)a->start, a->size};
}

/* allocations.c. `t` is NULL for a call that is not recorded. */
extern size_t host_visible_count;
extern uintptr_t lowest_allocated, highest_allocated; /* ever */
void remember_allocation(Thread *t, Allocation made);
void forget_allocation(Thread *t, void *start);
/* The one that holds this address, or ends at it. Call it with the state lock held. */
Allocation *find_pointee(const void *pointer);
/* These two give a copy, since another thread may free it. Its size is zero if there is none. */
Allocation allocation_at(const void *address);
Allocation pointee_of(const void *pointer);
/* Whether only commands can reach the memory at this address, unless it is mapped. */
bool is_coarse_svm(const void *address);
void capture_svm_map(Thread *t, const Command *command, uint64_t flags, Region region);
void expose_all(void);
/* Writes the calls that would make the context's older allocations. */
void snapshot_allocations(Thread *t, void *context);
/* The same and, given a `place`, this one's contents. False if there is none at the address. */
bool save_svm(Thread *t, const Place *place, const void *address);
void require_svm(Thread *t, const Place *place, const void *address);
void require_all_svm(Thread *t, const Place *place, void *const *addresses, size_t count);

static inline bool has_allocations(void) { return highest_allocated; }
static inline bool may_be_pointer(uintptr_t word) { return word >= lowest_allocated && word <= highest_allocated; }

/* reach.c: the allocations that a launch can reach, as copies. The caller frees `each`. */
typedef struct {
    Allocation *each;
    size_t count;
} Reach;

/* Adds those that are missing, and says whether there were any. */
bool extend_reach(Reach *reach, void *kernel, bool follows_stored_pointers);
/* Call it for all data that goes to the device: it exposes the allocations that this points to. */
void find_pointers(Thread *t, Region data);
void expose(Allocation *a), unexpose(Allocation *a); /* with the state lock held */

/* device_addresses.c */
bool has_device_address(void *buffer);
void note_device_address(Thread *t, void *context, void *buffer, size_t size, const uint64_t *properties);

/* older_usm.c. These snapshot the allocations that words of the data point into. */
void adopt_pointees(Thread *t, void *context, const void *data, size_t size);
void adopt_for_kernel(Thread *t, void *kernel, const void *data, size_t size);
void adopt_for_queue(Thread *t, void *queue, const void *data, size_t size);

static inline bool may_have_older_usm(void) { return hooked_late && real_clGetMemAllocInfoINTEL; }

/* host_visible.c */
uint64_t hash_memory(const uint8_t *start, size_t size);
Reach capture_reached_inputs(Thread *t, void *kernel);
void capture_shared_outputs(Thread *t, const Command *launch, const Reach *reach);
/* A command, or a buffer, uses the memory here, so a replay may no longer have what was hashed. */
void forget_hash(const void *address, bool for_buffer);

/* cpu_usm.c: the device memory of a CPU that a command uses. The caller frees `each`. */
typedef struct {
    uint8_t *start;
    size_t size;
    bool is_changed; /* by the command */
} Use;

typedef struct {
    Use *each;
    size_t count;
} Uses;

extern bool has_cpu_usm;
void watch_if_on_cpu(Thread *t, Allocation *a);
/* Before the command's record, inside its return record, and after that. */
Uses begin_launch_uses(Thread *t, const Place *place, void *kernel);
Uses begin_transfer_uses(Thread *t, const Place *place, void *source, void *target, size_t size);
void end_uses(Uses *uses, const Command *command, int32_t status);
void check_uses(Thread *t, void *queue, const Uses *uses);

/* Gives no allocations unless some of them are host-visible. */
static inline Reach capture_shared_inputs(Thread *t, void *kernel)
{
    return unlikely(LOAD(host_visible_count)) ? capture_reached_inputs(t, kernel) : (Reach){0};
}
