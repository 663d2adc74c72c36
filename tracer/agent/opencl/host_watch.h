/* `--sanitize`: what the host does to memory that the device may be using. */
#pragma once

static inline bool watches_host(const Thread *t)
{
    const Session *s = t->session;
    return unlikely(s->sanitize) && !s->mid_run && !s->calls_only && !t->nesting.in_runtime;
}

/* host_watch.c */
/* False if the region cannot be read. Another thread may unmap it meanwhile. */
bool hash_host_memory(Region region, uint64_t *hash);
/* For a transfer that does not block. Of its target, only a `free` can be noticed. */
void watch_transfer(Thread *t, const Command *command, Region region, bool is_source);
/* Before each call from which the program may learn that a transfer has ended. */
void check_transfers(Thread *t);
/* The last check of the transfers there: a command is about to overwrite or unmap that memory. */
void end_watches_in(Thread *t, Region region);
/* After a wait. `ticket` is `last_ticket` as it was before the call. */
void saw_queue_end(Thread *t, void *queue, uint64_t ticket, bool is_finish);
void saw_events_end(Thread *t, void *const *events, size_t count);
bool has_watches(void);
void report_free(const uint8_t *block, size_t size);

/* lent_memory.c */
/* A new buffer that lies in the program's memory (CL_MEM_USE_HOST_PTR). */
void add_lent(Thread *t, void *buffer, Region region);
void add_part_of_lent(void *sub_buffer, void *parent);
/* Writes a "lent" note if it is such a buffer. */
void digest_lent(Thread *t, void *memory);
void digest_lent_arguments(Thread *t, void *kernel);
/* After a wait: those that were used lately, whose commands may have ended now. */
void digest_recent_lent(Thread *t);
