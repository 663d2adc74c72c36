/* What the generated wrappers and the capture rules build on. */
#pragma once
#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "arch/arch.h"
#include "layout.h"
#include "timeout.h"

#define EXPORTED __attribute__((visibility("default")))
#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)
#define NEXT(counter) __atomic_add_fetch(&(counter), 1, __ATOMIC_RELAXED)
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

/* Marks a helper that nearly every wrapper uses. Inlining them all takes most of the build's time,
 * so only the wrappers of hot functions do: see `is_hot` in wrappers.py. */
#ifdef OUTLINE_HELPERS
#define HELPER static __attribute__((noinline, flatten, unused))
#else
#define HELPER static inline
#endif

enum { KNOWN_PAGES = 256 };

/* What memory holds, as far as that is known. */
typedef enum { UNTYPED, FLOATS, DOUBLES, INTEGERS } Elements;

/* The innermost call that a thread is in. */
typedef struct {
    void *real;
    uint16_t function;
    uint8_t depth;
    bool in_runtime; /* calls made now are the runtime's own, not the program's */
} Nesting;

typedef struct Thread {
    Control control;
    uint8_t *at __attribute__((aligned(64))); /* where the next payload byte goes */
    uint8_t *stop;                            /* at or past this, `refill` is due */
    uint64_t payload_lap;                     /* the stream position of the ring's first byte */
    uint64_t heads_stop;
    Session *session;
    uint64_t segment; /* the one that its open call belongs to: see segments.h */
    Nesting nesting;
    bool writing;         /* a record is open, so calls made now are the agent's own */
    uint8_t flags;        /* of the open record */
    struct Thread *spare; /* for a callback that interrupts an open record */
    uint8_t standing_flags; /* of every record, while a synthetic call is being written */
    unsigned synthetic_depth;
    uintptr_t synthetic_result; /* the result of that call */
    uintptr_t known_pages[KNOWN_PAGES];
    char missing[256];
    uint32_t ring;   /* its index in the session */
    bool is_private; /* see `make_ring_private` */
    Elements declared; /* of the memory that the open call reads from a device */
    /* See segments.c. */
    bool is_busy, ends_segment;
    uint32_t process, outer_calls;
    uint64_t counted_bytes;
} Thread;

_Static_assert(sizeof(Thread) <= CONTROL_BYTES && sizeof(Session) <= SESSION_BYTES, "layout");
_Static_assert(offsetof(Session, ring_lives) % 8 == 0 && sizeof(pthread_mutex_t) <= 4 * LIFE_WORDS, "layout");
_Static_assert(sizeof(Head) == HEAD_BYTES, "layout");

/* threads.c */
extern __thread Thread *this_thread __attribute__((tls_model("initial-exec")));
Thread *claim_ring(void);
/* From now on the thread writes to memory that nobody reads. The recorder keeps what it had. */
void make_ring_private(Thread *t);
bool is_another_thread_busy(const Thread *t);

/* clock.c */
void calibrate_clock(Session *s);

/* session.c */
extern Session *session, *home;
extern uint64_t invitations_seen;
extern uint32_t this_process, parent_process;
void accept_invitation(void);
void nap(long nanoseconds);
void ring_doorbell(Session *s);
/* Sleeps briefly. False once the recorder has finished, has died, or has been given up. */
bool wait_for_recorder(Session *s, Timeout *timeout);
/* One lock for all the agent's state. Never call a driver with it held. */
void lock_state(void);
void unlock_state(void);
typedef struct {
    char *bytes; /* to be freed; NULL if the recorder did not answer */
    size_t size;
} Answer;
/* `question` has keys and values in turn, and ends with NULL. */
Answer ask_recorder(Session *s, const char *service, const char *const *question, const void *data, size_t size);
/* Has the recorder work out a note: see `Api.services`. */
void put_service_note(Thread *t, const char *service, const char *const *question);

static inline void check_for_invitation(void)
{
    if (unlikely(home->invitations != invitations_seen))
        accept_invitation();
}

static inline int64_t scale_cycles(uint64_t cycles, uint64_t scale)
{
    return (unsigned __int128)cycles * scale >> 32;
}

/* The time on the trace's clock. */
static inline int64_t read_clock(const Session *s, bool is_ordered)
{
    if (unlikely(!s->use_cycle_counter))
        return monotonic_ns() - s->origin_ns;
    uint64_t cycles = is_ordered ? read_cycle_counter() : read_cycle_counter_unordered();
    return scale_cycles(cycles, s->clock_scale) + s->clock_offset;
}

static inline int64_t now_ns(const Session *s) { return read_clock(s, true); }

/* Zeroed memory that is never NULL. */
static inline void *allocate(size_t size)
{
    void *memory = calloc(1, size ? size : 1);
    if (!memory)
        abort();
    return memory;
}

/* FNV-1a. */
static inline uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * 0x100000001b3;
    return hash;
}

#include "snapshot.h"
#include "segments.h"
#include "stopping.h"
#include "window.h"
#include "objects.h"
#include "record.h"
#include "values.h"
#include "memory.h"
#include "stacks.h"
#include "launch_outputs.h"
#include "hooks.h"
