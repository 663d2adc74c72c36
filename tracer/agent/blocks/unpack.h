/* Finds where msgpack values end. The bytes come from a file and are not trusted. */
#pragma once
#include <stddef.h>
#include <stdint.h>

/* The header of a msgpack value: its own bytes, and the count of the values that it holds. */
typedef struct {
    uint64_t size, inside;
    enum { SCALAR, LIST, MAP } kind;
} Header;

/* For the tags from 0xc0: the bytes that follow the tag, and how many of those are a length. */
static const uint8_t FOLLOWING[32] = {0, 0, 0, 0, 1, 2, 4, 2, 3, 5, 4, 8,  1, 2, 4, 8,
                                      1, 2, 4, 8, 2, 3, 5, 9, 17, 1, 2, 4, 2, 4, 2, 4};
static const uint8_t LENGTH[32] = {[4] = 1, 2, 4, 1, 2, 4, [25] = 1, 2, 4, 2, 4, 2, 4};

/* There is at least one byte. A size beyond `room` says that the value is cut short. */
static inline Header header_at(const uint8_t *at, size_t room)
{
    const uint8_t tag = *at;
    if (tag < 0x80 || tag >= 0xe0)
        return (Header){1, 0, SCALAR};
    if (tag < 0xa0)
        return tag < 0x90 ? (Header){1, 2 * (tag & 15), MAP} : (Header){1, tag & 15, LIST};
    if (tag < 0xc0)
        return (Header){1 + (tag & 31), 0, SCALAR};
    uint64_t size = 1 + FOLLOWING[tag & 31], length = 0;
    for (size_t byte = 1; byte <= LENGTH[tag & 31] && size <= room; byte++)
        length = length << 8 | at[byte];
    if (tag < 0xdc)
        return (Header){size + length, 0, SCALAR};
    return tag < 0xde ? (Header){size, length, LIST} : (Header){size, 2 * length, MAP};
}

/* The size of the whole value, or 0 if it does not fit. */
static inline size_t size_at(const uint8_t *at, size_t room)
{
    size_t size = 0;
    for (uint64_t owed = 1; owed; owed--) {
        if (size == room)
            return 0;
        const Header header = header_at(at + size, room - size);
        if (header.size > room - size)
            return 0;
        size += header.size, owed += header.inside;
    }
    return size;
}
