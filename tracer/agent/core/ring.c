/* The slow paths of a ring's three streams. A full one waits for the recorder: nothing is dropped.
 * If the recording ends first, the rest of the open call is written to private memory. */
#include "agent.h"

/* Waits until the reader is at most `backlog` behind, and wakes it well before that. */
static void await_reader(Thread *t, uint64_t written, uint64_t *read, uint64_t backlog)
{
    uint64_t seen = LOAD(*read);
    if (written - seen >= backlog / 4)
        ring_doorbell(t->session);
    for (Timeout timeout = {0}; written - seen > backlog && !t->is_private;) {
        if (!wait_for_recorder(t->session, &timeout))
            return make_ring_private(t);
        if (LOAD(*read) != seen)
            timeout = (Timeout){0};
        seen = LOAD(*read);
    }
}

void make_room_for_head(Thread *t)
{
    enum { STRIDE = HEAD_COUNT / 8 };
    await_reader(t, t->control.heads_written, &t->control.heads_read, HEAD_COUNT - STRIDE);
    t->heads_stop = t->control.heads_written + STRIDE;
}

void refill(Thread *t)
{
    enum { STRIDE = PAYLOAD_BYTES / 8 };
    uint8_t *start = payload_of(t), *end = start + PAYLOAD_BYTES;
    if (t->at >= end) {
        memcpy(start, end, t->at - end);
        t->at -= PAYLOAD_BYTES;
        t->payload_lap += PAYLOAD_BYTES;
    }
    uint64_t written = t->payload_lap + (t->at - start);
    STORE(t->control.payload_written, written);
    await_reader(t, written, &t->control.payload_read, PAYLOAD_BYTES - STRIDE - PAYLOAD_SLACK);
    t->stop = t->at + LESSER(STRIDE, end - t->at);
}

void put_raw(Thread *t, const void *data, size_t size)
{
    make_room(t);
    for (size_t done = 0, part; done < size; done += part) {
        part = LESSER(size - done, PAYLOAD_SLACK);
        __asm__("" : "+r"(part)); /* knowing a bound, GCC would use a string move, slow to start */
        memcpy(t->at, (const uint8_t *)data + done, part);
        t->at += part;
        make_room(t);
    }
}

void put_bulk(Thread *t, const void *data, size_t size)
{
    enum { STRIDE = BULK_BYTES / 8, UNCACHED_BYTES = 1 << 16 };
    uint64_t written = t->control.bulk_written;
    for (size_t done = 0, part; done < size; done += part) {
        if (written % STRIDE == 0)
            await_reader(t, written, &t->control.bulk_read, BULK_BYTES - STRIDE);
        if (!t->session->listening)
            return make_ring_private(t);
        part = LESSER(size - done, STRIDE - written % STRIDE);
        uint8_t *to = (uint8_t *)t + BULK_AT + written % BULK_BYTES;
        if (size >= UNCACHED_BYTES)
            copy_uncached(to, (const uint8_t *)data + done, part);
        else
            memcpy(to, (const uint8_t *)data + done, part);
        STORE(t->control.bulk_written, written += part);
    }
}

void begin_blob(Thread *t, size_t size)
{
    BlobHeader header = {t->control.heads_written, NEXT(t->session->blobs), size};
    put_bulk(t, &header, sizeof header);
    put_byte(t, 0xd7);
    put_tagged(t, BLOB_EXTENSION, header.id, 8);
}
