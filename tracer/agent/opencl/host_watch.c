/* Notices when the host changes or frees the memory of a transfer that does not block.
 *
 * A watch lasts until the program has waited for the transfer, however early that really ended, so
 * a lucky run shows the race too. Only the plain ways to wait end it here. The analysis knows all
 * of them, and ignores what happened after one.
 */
#include "rules.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

enum { MOST_WATCHES = 256, MOST_WAITS = 16 };

typedef struct {
    uint64_t ticket; /* zero if the slot is empty */
    const uint8_t *start, *end;
    Region region;
    void *queue, *event;
    bool is_ordered, is_source;
    unsigned waits; /* for other commands, since it began */
    uint64_t hash;
} Watch;

static Watch watches[MOST_WATCHES];
static size_t used; /* no slot from here on is taken */

#define EACH(w) for (Watch *w = watches; w < watches + LOAD(used); w++) if (LOAD(w->ticket))

/* The parent's transfers do not end in a child. */
static void forget_all(void) { used = 0; }

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

static bool hash_row(const uint8_t *row, size_t size, uint64_t *hash)
{
    static uint64_t words[1 << 13];
    for (size_t done = 0, part; done < size; done += part) {
        part = LESSER(size - done, sizeof words);
        words[(part - 1) / 8] = 0;
        struct iovec to = {words, part}, from = {(void *)(row + done), part};
        if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) != (ssize_t)part)
            return false;
        for (size_t i = 0; 8 * i < part; i++)
            *hash = ((*hash << 29 | *hash >> 35) ^ words[i]) * 0x9e3779b97f4a7c15;
    }
    return true;
}

bool hash_host_memory(Region r, uint64_t *hash)
{
    int error = errno;
    bool is_read = true;
    if ((size_t)(end_of(r) - r.start) == region_bytes(r))
        r = span(r.start, region_bytes(r));
    *hash = 1;
    lock_state();
    for (size_t i = 0; is_read && i < r.rows * r.slices; i++)
        is_read = hash_row(r.start + i / r.rows * r.slice_pitch + i % r.rows * r.row_pitch, r.width, hash);
    unlock_state();
    errno = error;
    return is_read;
}

static void remove_watch(Watch *w)
{
    STORE(w->ticket, 0);
    while (used && !watches[used - 1].ticket)
        STORE(used, used - 1);
}

static void end_watch(Thread *t, Watch *w, const char *cause)
{
    begin_note(t, "watch ended", 2);
    key_uint(t, "watch", w->ticket);
    key_text(t, "cause", cause);
    remove_watch(w);
}

static void check(Thread *t, Watch *w)
{
    uint64_t hash;
    if (w->is_source ? !hash_host_memory(w->region, &hash) : !is_mapped(w->start))
        end_watch(t, w, "freed");
    else if (w->is_source && hash != w->hash)
        end_watch(t, w, "changed");
    else if (w->waits > MOST_WAITS)
        end_watch(t, w, "limit");
}

/* An empty slot, for which the oldest watch may have to end. */
static Watch *take_slot(Thread *t)
{
    Watch *oldest = watches;
    for (Watch *w = watches; w < watches + used; w++)
        oldest = w->ticket < oldest->ticket ? w : oldest;
    if (used < MOST_WATCHES && (!used || oldest->ticket))
        return &watches[used];
    if (oldest->ticket) {
        oldest->waits = MOST_WAITS + 1;
        check(t, oldest);
    }
    return oldest;
}

void watch_transfer(Thread *t, const Command *command, Region region, bool is_source)
{
    uint64_t hash = 0;
    if (command->blocking || !region_bytes(region) || (is_source && !hash_host_memory(region, &hash)))
        return;
    uint64_t properties = ASK(uint64_t, clGetCommandQueueInfo, command->queue, CL_QUEUE_PROPERTIES);
    uint64_t ticket = NEXT(last_ticket);
    lock_state();
    Watch *w = take_slot(t);
    *w = (Watch){
        .start = region.start, .end = end_of(region), .region = region, .queue = command->queue,
        .event = command->event ? *command->event : NULL, .is_source = is_source, .hash = hash,
        .is_ordered = !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE),
    };
    STORE(w->ticket, ticket);
    if (w >= watches + used)
        STORE(used, (size_t)(w - watches + 1));
    unlock_state();
    begin_note(t, "watched", 4);
    key_uint(t, "watch", ticket);
    key_region(t, region);
    put_text(t, "sends");
    put_bool(t, is_source);
}

void check_transfers(Thread *t)
{
    lock_state();
    EACH(w) check(t, w);
    unlock_state();
}

void end_watches_in(Thread *t, Region region)
{
    lock_state();
    EACH(w) if (w->start < end_of(region) && region.start < w->end) {
        check(t, w);
        remove_watch(w);
    }
    unlock_state();
}

static void forget_ended(void *queue, void *event, uint64_t ticket, bool is_finish)
{
    lock_state();
    EACH(w) {
        bool is_ahead = w->queue == queue && w->ticket <= ticket && (w->is_ordered || is_finish);
        if (is_ahead || (event && w->event == event))
            remove_watch(w);
    }
    unlock_state();
}

static void end_wait(Thread *t)
{
    lock_state();
    EACH(w) w->waits += w->is_source;
    unlock_state();
    digest_recent_lent(t);
}

void saw_queue_end(Thread *t, void *queue, uint64_t ticket, bool is_finish)
{
    forget_ended(queue, NULL, ticket, is_finish);
    end_wait(t);
}

void saw_events_end(Thread *t, void *const *events, size_t count)
{
    for (size_t i = 0; i < count && LOAD(used); i++) {
        Object *object = find_object(events[i]);
        void *queue = ASK(void *, clGetEventInfo, events[i], CL_EVENT_COMMAND_QUEUE);
        forget_ended(queue, events[i], object ? object->follows : 0, false);
    }
    end_wait(t);
}

bool has_watches(void) { return LOAD(used); }

/* It takes no lock unless the block is watched, since `free` is called with any lock held. */
void report_free(const uint8_t *block, size_t size)
{
    bool is_watched = false;
    EACH(w) is_watched |= w->start < block + size && block < w->end;
    if (!is_watched)
        return;
    int error = errno;
    Thread *t = is_programs_call(NULL) ? begin_annotation() : NULL;
    if (t)
        put_stack_note(t);
    lock_state();
    EACH(w) if (w->start < block + size && block < w->end)
        t ? end_watch(t, w, "freed") : remove_watch(w);
    unlock_state();
    if (t)
        end_annotation(t);
    errno = error;
}
