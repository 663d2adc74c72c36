/* Splits records into their values and notes, and numbers those that are equal. Programs loop, so
 * few are left for Python to unpack and check. */
#include "blocks.h"
#include "unpack.h"

#include <stdlib.h>

enum { NO_MEMORY = -1, MALFORMED = -2, WRONG_VALUES = -3 }; /* as in trace/native.py */
enum { MOST_PROBES = 8 };                                   /* so that no file makes this quadratic */

typedef struct {
    uint32_t start, size;
} Span;

static inline uint64_t hash_of(const uint8_t *at, size_t size)
{
    const uint64_t odd = 0x9e3779b97f4a7c15;
    uint64_t hash = size, word = 0;
    for (size_t done = 0; done + 8 < size; done += 8) {
        memcpy(&word, at + done, 8);
        hash = (hash ^ word) * odd;
        hash ^= hash >> 32;
    }
    if (size >= 8)
        memcpy(&word, at + size - 8, 8);
    else
        while (size)
            word = word << 8 | at[--size];
    return (hash ^ word) * odd;
}

/* Numbers the spans by their bytes, moves the distinct ones to the front, and gives their count. */
static int64_t number_spans(const uint8_t *payload, Span *spans, size_t count, int64_t *numbers)
{
    const int bits = 64 - __builtin_clzll(2 * count + 1);
    uint32_t *slots = calloc((1ul << bits) + MOST_PROBES, sizeof *slots), distinct = 0;
    for (size_t each = 0; slots && each < count; each++) {
        const Span span = spans[each];
        const uint8_t *bytes = payload + span.start;
        uint32_t *slot = slots + (hash_of(bytes, span.size) >> (64 - bits));
        for (int probes = 1; *slot; probes++) {
            const Span other = spans[*slot - 1];
            if (other.size == span.size && !memcmp(payload + other.start, bytes, span.size))
                break;
            if (probes == MOST_PROBES)
                *slot = 0; /* a later repeat of `other` counts as new */
            else
                slot++;
        }
        if (!*slot)
            spans[distinct] = span, *slot = ++distinct;
        numbers[each] = *slot - 1;
    }
    const int64_t result = slots ? (int64_t)distinct : NO_MEMORY;
    free(slots);
    return result;
}

/* Takes each record apart into a list of `width` values and any number of notes. If `width` is
 * negative, the list may be any or none. `spans` gets a row of `count` for each value, then the
 * notes, for which it has `room`. Gives the count of the notes. */
static int64_t take_apart(const uint8_t *payload, const Span *records, size_t count, int64_t width,
                          Span *spans, size_t room, int64_t *note_counts)
{
    Span *notes = spans + count * (width < 0 ? 0 : width);
    size_t found = 0;
    for (size_t row = 0; row < count; row++) {
        const uint32_t end = records[row].start + records[row].size;
        size_t lists = 0, before = found;
        int64_t position = width; /* in the list; `width` outside it */
        for (uint32_t at = records[row].start, size; at < end; at += size) {
            const Header header = header_at(payload + at, end - at);
            if (position == width && header.kind == LIST && !lists++ && (int64_t)header.inside == width) {
                if ((size = header.size) > end - at)
                    return MALFORMED;
                position = 0;
            } else if (!(size = size_at(payload + at, end - at)))
                return MALFORMED;
            else if (position < width)
                spans[position++ * count + row] = (Span){at, size};
            else if (header.kind == MAP && found < room)
                notes[found++] = (Span){at, size};
            else if (header.kind != LIST || width >= 0 || lists > 1)
                return WRONG_VALUES;
        }
        if (position < width)
            return MALFORMED;
        if (width >= 0 && !lists)
            return WRONG_VALUES;
        note_counts[row] = found - before;
    }
    return found;
}

/* There is a lane for each of the `width` values, and a last one for the notes. Gives the count of
 * the distinct records. `out` gets, as `Split` in trace/native.py describes them: the count of the
 * notes and the size of `packed`, `counts`, `which`, `note_counts` and `numbers`. */
EXPORTED int64_t offtrace_split(const uint8_t *payload, Span *records, size_t count, int64_t width,
                                size_t room_for_notes, int64_t *out, uint8_t *packed)
{
    const size_t lanes = width < 0 ? 1 : width + 1;
    int64_t *counts = out + 2, *which = counts + lanes, *note_counts = which + count;
    const int64_t distinct = number_spans(payload, records, count, which);
    Span *spans = distinct < 0 ? NULL : malloc((distinct * lanes + room_for_notes + 1) * sizeof *spans);
    if (!spans)
        return NO_MEMORY;
    const int64_t notes = take_apart(payload, records, distinct, width, spans, room_for_notes, note_counts);
    int64_t result = notes < 0 ? notes : distinct, size = 0;
    for (size_t lane = 0; lane < lanes && result >= 0; lane++) {
        Span *first = spans + lane * distinct;
        int64_t *numbers = note_counts + (lane + 1) * distinct;
        if ((counts[lane] = number_spans(payload, first, lane + 1 < lanes ? distinct : notes, numbers)) < 0)
            result = NO_MEMORY;
        for (int64_t each = 0; each < counts[lane]; size += first[each++].size)
            memcpy(packed + size, payload + first[each].start, first[each].size);
    }
    free(spans);
    out[0] = notes, out[1] = size;
    return result;
}
