/* Gives each thread a ring in the session. A ring takes address space only once it is claimed. */
#include "agent.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <unistd.h>

__thread Thread *this_thread;

static Session *mapped_session;
static Thread *mapped_rings[RING_COUNT];

/* The shared memory's descriptor is closed, and the recorder may be out of reach after a setuid.
 * But `mremap` with an old size of zero maps the same file again, from a page that is mapped. So
 * this steps from ring to ring, and never holds more than two. */
static Thread *map_ring(Session *s, uint32_t index)
{
    uint32_t next = index;
    while (next && !mapped_rings[next - 1])
        next--;
    uint8_t *end = next ? (uint8_t *)mapped_rings[next - 1] + RING_BYTES : (uint8_t *)s + SESSION_BYTES;
    for (uint8_t *previous = NULL;; next++) {
        uint8_t *mapping = mremap(end - PAGE, 0, PAGE + RING_BYTES, MREMAP_MAYMOVE);
        if (previous)
            munmap(previous, PAGE + RING_BYTES);
        if (mapping == MAP_FAILED)
            return NULL;
        if (next == index)
            return (Thread *)(mapping + PAGE);
        previous = mapping;
        end = mapping + PAGE + RING_BYTES;
    }
}

/* NULL if the address space is used up. */
static Thread *ring_at(Session *s, uint32_t index)
{
    int error = errno;
    lock_state();
    if (mapped_session != s)
        memset(mapped_rings, 0, sizeof mapped_rings);
    mapped_session = s;
    Thread *t = mapped_rings[index] = mapped_rings[index] ?: map_ring(s, index);
    unlock_state();
    errno = error;
    return t;
}

void make_ring_private(Thread *t)
{
    if (t->is_private)
        return;
    int error = errno;
    Thread copy = *t;
    copy.is_private = true;
    lock_state();
    if (mapped_rings[t->ring] == t)
        mapped_rings[t->ring] = NULL;
    if (mmap(t, RING_BYTES, PROT_READ | PROT_WRITE,
             MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) == t)
        *t = copy;
    unlock_state();
    errno = error;
}

static uint32_t *life_of(Session *s, uint32_t index) { return &s->ring_lives[index * LIFE_WORDS]; }

bool is_another_thread_busy(const Thread *t)
{
    Session *s = t->session;
    bool is_busy = false;
    for (uint32_t index = 0; index < LOAD(s->rings_used) && !is_busy; index++) {
        const Thread *other = LOAD(mapped_rings[index]);
        is_busy = other && other != t && __atomic_load_n(&other->is_busy, __ATOMIC_SEQ_CST)
                  && other->control.pid == t->control.pid && !(LOAD(*life_of(s, index)) & FUTEX_OWNER_DIED);
    }
    return is_busy;
}

/* The ring's index, or -1 if all belong to threads that are alive. */
static int take_free_ring(Session *s)
{
    Timeout timeout = {0};
    for (bool some_will_be_freed = true; some_will_be_freed;) {
        some_will_be_freed = false;
        for (uint32_t index = 0; index < RING_COUNT; index++) {
            if (__sync_bool_compare_and_swap(&s->ring_states[index], RING_FREE, RING_CLAIMED)) {
                for (uint32_t used; (used = LOAD(s->rings_used)) <= index;)
                    __sync_val_compare_and_swap(&s->rings_used, used, index + 1);
                return index;
            }
            some_will_be_freed |= LOAD(*life_of(s, index)) & FUTEX_OWNER_DIED;
        }
        some_will_be_freed = some_will_be_freed && wait_for_recorder(s, &timeout);
    }
    return -1;
}

static void hold_until_thread_ends(void *life)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(life, &kind);
    pthread_mutex_lock(life);
}

/* The recorder has zeroed the ring's control area. */
Thread *claim_ring(void)
{
    Session *s = session;
    Thread *t = this_thread;
    /* Calls inside a call of an earlier session are the runtime's, not the program's. */
    if (t && (t->writing || t->nesting.in_runtime))
        return NULL;
    int index = take_free_ring(s);
    if (index < 0 || !(t = ring_at(s, index))) {
        if (index >= 0)
            STORE(s->ring_states[index], RING_FREE);
        NEXT(s->lost_calls);
        return NULL;
    }
    hold_until_thread_ends(life_of(s, index));
    t->session = s;
    t->segment = rolls(t) ? 0 : this_segment;
    t->ring = index;
    t->at = t->stop = payload_of(t);
    t->control.process = this_process;
    t->control.pid = getpid();
    t->control.tid = thread_id();
    STORE(s->ring_states[index], RING_OPEN);
    refill(t);
    follow_segment(t);
    if (parent_process) {
        begin_fact(t, "fork", 2);
        key_uint(t, "process", this_process);
        key_uint(t, "parent", parent_process);
        end_annotation(t);
    }
    return this_thread = t;
}
