#include "agent.h"
#include "pending.h"
#include "timing.h"

typedef struct Pending {
    struct Pending *next, *previous;
    uint64_t number, object, ticket;
    const EventApi *api;
    void *event, *ordered_queue;
    Purpose purpose;
    Region region;
    int users; /* the list, and each thread that is asking the driver about it */
    bool listed;
    bool has_run; /* whatever its status says */
    bool owns_region;
    Elements declared;
    uint64_t segment;
} Pending;

static Pending list = {.next = &list, .previous = &list};
size_t pending_count;
static bool is_prompt;
uint64_t last_ticket;

#define EACH(p) for (Pending *p = list.next; p != &list; p = p->next)

/* The parent's commands do not complete in a child. */
static void forget_all(void)
{
    list.next = list.previous = &list;
    pending_count = 0;
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, forget_all); }

static void settle_at_end(const EventApi *api, void *event) { api->on_end(event, api->settling_callback, NULL); }

void add_pending(Thread *t, PendingCommand c)
{
    Pending *p = allocate(sizeof *p);
    *p = (Pending){
        .number = NEXT(t->session->commands), .object = c.object, .api = c.api, .event = c.event,
        .ordered_queue = c.ordered_queue, .purpose = c.purpose, .region = c.region, .users = 1,
        .listed = true, .owns_region = c.object || c.purpose == AWAIT_CONTENTS, .segment = t->segment,
        .declared = t->declared,
    };
    begin_note(t, c.purpose == HELD_INPUT ? "held" : "pending", c.object ? 4 : 3);
    key_uint(t, "command", p->number);
    key_region(t, c.region);
    if (c.object)
        key_uint(t, "object", c.object);
    lock_state();
    p->next = &list;
    p->previous = list.previous;
    p->previous->next = list.previous = p;
    pending_count++;
    p->ticket = NEXT(last_ticket);
    bool needs_callback = is_prompt;
    unlock_state();
    if (needs_callback)
        settle_at_end(c.api, c.event);
}

static bool overlap(Region a, Region b) { return a.start < end_of(b) && b.start < end_of(a); }

/* In a loop of reads into the same memory, only the last one's bytes are left to see. */
static bool is_overwritten(Pending *const *complete, size_t count)
{
    enum { NEAR = 16 };
    for (size_t later = 1; later < LESSER(count, NEAR); later++) {
        const Pending *p = complete[later];
        if (p->listed && p->purpose == AWAIT_OUTPUT
            && memcmp(&p->region, &complete[0]->region, sizeof p->region) == 0)
            return true;
    }
    return false;
}

static void finish(Thread *t, Pending *p, bool capture)
{
    if (!t || p->segment != t->segment) {
        /* Its segment is over. */
    } else if (capture && p->purpose == AWAIT_OUTPUT) {
        Elements of_open_call = t->declared;
        t->declared = p->declared;
        put_memory(t, "output", p->region, p->number);
        t->declared = of_open_call;
    } else if (capture && p->purpose == AWAIT_CONTENTS) {
        put_memory(t, "contents", p->region, p->number);
    } else if (p->purpose != HELD_INPUT) {
        begin_note(t, "done", 1);
        key_uint(t, "command", p->number);
    }
    p->previous->next = p->next;
    p->next->previous = p->previous;
    p->listed = false;
    p->users--;
    pending_count--;
}

static void drop_user(Pending *p)
{
    lock_state();
    bool last = --p->users == 0;
    unlock_state();
    if (!last)
        return;
    p->api->release(p->event);
    if (p->owns_region)
        free((void *)p->region.start);
    free(p);
}

/* Each of them stays until `drop_user`. The array has room for as many again. */
static Pending **hold_all(size_t *count)
{
    lock_state();
    Pending **all = allocate(2 * pending_count * sizeof *all);
    *count = 0;
    EACH(p) {
        all[(*count)++] = p;
        p->users++;
    }
    unlock_state();
    return all;
}

/* Our events keep their context alive, and the program may wait for its destructor without another
 * call. Callbacks are too slow to use for programs that set no destructor. */
void settle_promptly(void)
{
    if (__atomic_exchange_n(&is_prompt, true, __ATOMIC_SEQ_CST))
        return;
    size_t count;
    Pending **all = hold_all(&count);
    for (size_t i = 0; i < count; i++) {
        settle_at_end(all[i]->api, all[i]->event);
        drop_user(all[i]);
    }
    free(all);
}

void settle(Thread *t, const void *known_complete)
{
    if (t && is_timing(t))
        collect_times(t);
    if (!LOAD(pending_count) || (t && t->segment != this_segment))
        return;
    size_t count, complete_count = 0;
    Pending **all = hold_all(&count), **complete = all + count;

    /* Behind a command that is still to run, an ordered queue has no complete ones. Threads that
     * share a queue may be listed a little out of order, so it takes a run of them to say so. */
    enum { LONG_RUN = 64 };
    void *busy_queue = NULL;
    for (size_t i = 0, run = 0; i < count; i++) {
        Pending *p = all[i];
        int32_t status = EVENT_COMPLETE;
        if (p->event != known_complete) {
            if (run >= LONG_RUN && busy_queue && p->ordered_queue == busy_queue)
                continue;
            status = p->api->status(p->event);
        }
        if (status > EVENT_COMPLETE && LOAD(p->has_run))
            status = EVENT_COMPLETE;
        if (status < 0 && p->purpose != HELD_INPUT)
            p->purpose = AWAIT_ONLY;
        if (status <= EVENT_COMPLETE)
            complete[complete_count++] = p;
        run = status > EVENT_COMPLETE && p->ordered_queue == busy_queue ? run + 1 : 0;
        busy_queue = p->ordered_queue;
    }

    /* A thread that learns of the same completion waits here until the bytes are safe. */
    lock_state();
    for (size_t i = 0; i < complete_count; i++)
        if (complete[i]->listed)
            finish(t, complete[i], !is_overwritten(complete + i, complete_count - i));
    unlock_state();
    for (size_t i = 0; i < count; i++)
        drop_user(all[i]);
    free(all);
}

/* Some drivers, such as Rusticl, let a wait return before earlier commands are reported complete. */
void settle_ahead(Thread *t, void *queue, uint64_t ticket)
{
    if (!queue || !LOAD(pending_count))
        return;
    bool lags = false;
    lock_state();
    for (Pending *p = list.next; p != &list && p->ticket <= ticket; p = p->next)
        if (p->ordered_queue == queue)
            lags = p->has_run = true;
    unlock_state();
    if (lags)
        settle(t, NULL);
}

void settle_unrecorded(void)
{
    if (!LOAD(pending_count) || (this_thread && this_thread->writing))
        return;
    if (!session->listening) {
        settle(NULL, NULL);
        return;
    }
    Thread *t = selects_kernels() ? open_annotation() : NULL;
    if (t) {
        settle(t, NULL);
        end_annotation(t);
    }
}

void await_snapshot_reads(Thread *t, const EventApi *api, bool (*await)(void *event))
{
    if (!is_mid_run(t) || is_synthetic(t) || !LOAD(pending_count))
        return;
    size_t count;
    Pending **all = hold_all(&count);
    bool is_stuck = false;
    for (size_t i = 0; i < count; i++) {
        if (all[i]->api == api && all[i]->purpose == AWAIT_CONTENTS && !all[i]->object && !is_stuck)
            is_stuck = !await(all[i]->event);
        drop_user(all[i]);
    }
    free(all);
    settle(t, NULL);
}

void give_up_outputs(void)
{
    lock_state();
    EACH(p) if (p->purpose == AWAIT_OUTPUT) p->purpose = AWAIT_ONLY;
    unlock_state();
}

void disown(Thread *t, Region region)
{
    settle(t, NULL);
    lock_state();
    EACH(p) if (p->purpose == AWAIT_OUTPUT && overlap(p->region, region)) p->purpose = AWAIT_ONLY;
    unlock_state();
}

bool is_awaited(Region region)
{
    bool awaited = false;
    lock_state();
    for (Pending *p = list.previous; p != &list && !awaited; p = p->previous)
        awaited = p->segment == this_segment && p->purpose != HELD_INPUT
                  && memcmp(&p->region, &region, sizeof region) == 0;
    unlock_state();
    return awaited;
}

unsigned pending_references(const void *event)
{
    unsigned count = 0;
    lock_state();
    EACH(p) count += p->event == event;
    unlock_state();
    return count;
}

void recapture_held_writes(Thread *t)
{
    settle(t, NULL);
    lock_state();
    EACH(p) if (p->purpose == HELD_INPUT && p->segment == t->segment)
        put_memory(t, "input", p->region, p->number);
    unlock_state();
}
