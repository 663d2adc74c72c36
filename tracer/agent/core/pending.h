/* Follows commands that read or write host memory after their call has returned.
 *
 * A result may be captured at any moment between its command's end and the program's learning of
 * that. Each way to learn of it is a hooked call or a callback, whose rule must call `settle`.
 */
#pragma once
#include "events.h"

typedef enum {
    AWAIT_ONLY,
    AWAIT_OUTPUT,   /* the region will hold a result */
    AWAIT_CONTENTS, /* the region will hold an object's contents, which replay needs */
    HELD_INPUT,     /* the command may wait for the host, which can change the region until then */
} Purpose;

typedef struct {
    const EventApi *api;
    void *event;         /* a reference that is released afterwards */
    void *ordered_queue; /* NULL if its queue runs commands out of order */
    Purpose purpose;
    Region region;   /* freed afterwards if it is for contents, or there is an `object` */
    uint64_t object; /* the id of the object that the region is our copy of, or 0 */
} PendingCommand;

/* A pending command gets a ticket once it is enqueued, so whatever is enqueued later is behind it. */
extern uint64_t last_ticket;
extern size_t pending_count;

/* Writes a "pending" or "held" note. */
void add_pending(Thread *t, PendingCommand command);
/* Captures the results of the commands that have ended. */
void settle(Thread *t, const void *known_complete);
/* After `settle`: a command is complete, and so are those ahead of it on an ordered queue. */
void settle_ahead(Thread *t, void *queue, uint64_t ticket);
/* `settle` outside a window, where only a snapshot's reads are still of interest. */
void settle_unrecorded(void);
/* From now on, each event is released as its command ends. */
void settle_promptly(void);
/* Waits for a snapshot's reads, until `await` fails for one, and settles. */
void await_snapshot_reads(Thread *t, const EventApi *api, bool (*await)(void *event));
/* The program is about to free or unmap the region, so results in it are no longer captured. */
void disown(Thread *t, Region region);
void give_up_outputs(void);
bool is_awaited(Region region);
/* Captures held inputs again, as the host lets their commands go ahead. */
void recapture_held_writes(Thread *t);
unsigned pending_references(const void *event);
