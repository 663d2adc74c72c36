/* Captures what MPI or a library writes to a mapped block, once the program has its device address.
 *
 * The block is read after each call that may change it, and again before the next. What differs
 * becomes two synthetic copies: one that checks the old bytes, and one that writes the new ones.
 */
#include "rules.h"

#include <dlfcn.h>

enum { MOST_QUIET_CHECKS = 64 }; /* then the address is taken to be out of use */
enum { PIECE_BYTES = 16 << 20, STEP_BYTES = 64, LONGEST_GAP = 16 << 10 };

typedef struct Exposed {
    struct Exposed *next;
    int device;
    Range block;
    uintptr_t address;
    uint8_t *copy;
    bool is_current;   /* no call has changed the block since it was copied */
    bool is_undefined; /* bytes that stay the same may have been written, and the replay lacks them */
    unsigned quiet_checks;
} Exposed;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Exposed *exposed;
static bool has_lost_track;
static Ranges taken; /* the host addresses whose device address the program has asked for */

void remember_taken(uintptr_t on_host) { add_range(&taken, (Range){on_host, 1, 0}); }
bool was_taken(Range block) { return find_range(&taken, block).size; }

bool watch_exposed(const Thread *t, int device, Range block, uintptr_t address)
{
    if (t->session->calls_only || block.tag & UNSEEN)
        return false;
    pthread_mutex_lock(&lock);
    Exposed *e = exposed;
    while (e && (e->device != device || e->block.start != block.start))
        e = e->next;
    uint8_t *copy = e ? NULL : malloc(block.size);
    if (copy) {
        e = allocate(sizeof *e);
        *e = (Exposed){exposed, device, block, address, copy, .is_undefined = block.tag & UNSENT};
        STORE(exposed, e);
    }
    if (e)
        e->quiet_checks = 0;
    pthread_mutex_unlock(&lock);
    return e;
}

static void drop(Exposed **link)
{
    Exposed *e = *link;
    STORE(*link, e->next);
    free(e->copy);
    free(e);
}

void forget_exposed(void)
{
    pthread_mutex_lock(&lock);
    while (exposed)
        drop(&exposed);
    pthread_mutex_unlock(&lock);
}

static bool read_bytes(const Exposed *e, uint8_t *to, size_t offset, size_t size)
{
    return real_omp_target_memcpy(to, (void *)e->address, size, 0, offset, real_omp_get_num_devices(), e->device) == 0;
}

static void put_change(Thread *t, Exposed *e, size_t offset, const uint8_t *bytes, size_t size)
{
    int host = real_omp_get_num_devices();
    if (!checks_every_launch(t)) /* or they were checked already, and the replay may lack them now */
        synthetic_omp_target_memcpy(t, 0, e->copy, (void *)e->address, size, offset, offset, host, e->device);
    memcpy(e->copy + offset, bytes, size);
    synthetic_omp_target_memcpy(t, 0, (void *)e->address, e->copy, size, offset, offset, e->device, host);
    e->quiet_checks = 0;
}

/* Whole words, so that a pointer is not cut in two. */
static void put_changes(Thread *t, Exposed *e, size_t offset, const uint8_t *now, size_t size)
{
    const uint8_t *old = e->copy + offset;
    size_t first = 0, end = 0;
    for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
        while (at + STEP_BYTES < size && memcmp(old + at, now + at, STEP_BYTES) == 0)
            at += STEP_BYTES;
        size_t word = LESSER(sizeof(uint64_t), size - at);
        if (memcmp(old + at, now + at, word) == 0)
            continue;
        if (end && at - end > LONGEST_GAP)
            put_change(t, e, offset + first, now + first, end - first);
        first = end && at - end <= LONGEST_GAP ? first : at;
        end = at + word;
    }
    if (end)
        put_change(t, e, offset + first, now + first, end - first);
}

static bool compare(Thread *t, Exposed *e)
{
    uint8_t *piece = malloc(LESSER(e->block.size, PIECE_BYTES));
    size_t at = 0;
    e->quiet_checks++;
    for (size_t size; at < e->block.size; at += size) {
        size = LESSER(e->block.size - at, PIECE_BYTES);
        if (!piece || !read_bytes(e, piece, at, size))
            break;
        (e->is_undefined ? put_change : put_changes)(t, e, at, piece, size);
    }
    e->is_undefined = false;
    free(piece);
    return at == e->block.size;
}

/* A data directive uses the blocks whose bytes it moves, unless it has pointers or mappers to follow. */
static bool uses(Thread *t, const Lists *lists, const void *mappers, const Exposed *e)
{
    const uint64_t moves = OMP_TGT_MAPTYPE_TO | OMP_TGT_MAPTYPE_FROM;
    if (!lists || mappers || !can_read_lists(t, *lists, NULL))
        return true;
    for (int i = 0; i < lists->count; i++) {
        uint64_t type = lists->types[i];
        bool attaches = type & (OMP_TGT_MAPTYPE_ATTACH | OMP_TGT_MAPTYPE_PTR_AND_OBJ);
        if (type & OMP_TGT_MAPTYPE_NON_CONTIG || (attaches && ranges_overlap(e->block, range_of(lists->bases[i], 1)))
            || (type & moves && ranges_overlap(e->block, range_of(lists->begins[i], lists->sizes[i]))))
            return true;
    }
    return false;
}

/* A cudaMemcpy to the device returns before its bytes arrive, and the runtime's own streams do not
 * wait for it. The wait is bounded, since work on that stream might be waiting for the program. */
static void await_default_stream(void)
{
    enum { CUDA_NOT_READY = 600, LONGEST_WAIT_NS = 1000000000 };
    static int (*query)(void *stream);
    static bool was_sought;
    if (!was_sought) {
        void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
        query = driver ? dlsym(driver, "cuStreamQuery") : NULL;
        dlerror();
        was_sought = true;
    }
    int64_t deadline = monotonic_ns() + LONGEST_WAIT_NS;
    while (query && query(NULL) == CUDA_NOT_READY && monotonic_ns() < deadline)
        nap(10000);
}

bool capture_outside_writes(Thread *t, const Lists *lists, const void *mappers)
{
    if (!LOAD(exposed) || !by_program(t) || is_synthetic(t))
        return false;
    begin_work();
    pthread_mutex_lock(&lock);
    bool has_waited = false;
    for (Exposed *e = exposed; e; e = e->next) {
        if (!uses(t, lists, mappers, e))
            continue;
        if (!has_waited)
            await_default_stream();
        has_waited = true;
        /* Another thread's kernel may be changing it. */
        has_lost_track |= !e->is_current || !sole_work() || !compare(t, e);
        e->is_current = false;
    }
    pthread_mutex_unlock(&lock);
    return true;
}

void copy_exposed(Thread *t, bool is_at_work)
{
    if (!is_at_work && (!LOAD(exposed) || !by_program(t) || is_synthetic(t)))
        return;
    if (!is_at_work)
        begin_work();
    pthread_mutex_lock(&lock);
    for (Exposed **link = &exposed, *e; (e = *link);) {
        bool is_mapped = real_omp_target_is_present((void *)e->block.start, e->device);
        has_lost_track |= is_mapped && e->quiet_checks > MOST_QUIET_CHECKS;
        if (!is_mapped || e->quiet_checks > MOST_QUIET_CHECKS) {
            drop(link);
            continue;
        }
        e->is_current = e->is_current || (sole_work() && read_bytes(e, e->copy, 0, e->block.size));
        link = &e->next;
    }
    if (has_lost_track)
        begin_note(t, "unwatched", 0);
    has_lost_track = false;
    pthread_mutex_unlock(&lock);
    end_work(true);
}
