/* Writes a block's columns as planes of bytes, in msgpack: see docs/format.md. */
#include "blocks.h"

static uint8_t *put_name(uint8_t *out, const char *name)
{
    *out++ = 0xa0 + strlen(name);
    return mempcpy(out, name, strlen(name));
}

static uint8_t *put_bin_header(uint8_t *out, uint32_t size)
{
    *out++ = 0xc6;
    size = __builtin_bswap32(size);
    return mempcpy(out, &size, sizeof size);
}

/* The planes at the end that would be all zero are left out. */
#define DEFINE_PUT_COLUMN(function, Type)                                                        \
    static uint8_t *function(uint8_t *restrict out, const char *name, const Type *restrict values, size_t count) \
    {                                                                                            \
        Type all = 0;                                                                            \
        EACH_ROW(count, all |= values[row]);                                                     \
        unsigned planes = all ? (71 - __builtin_clzll(all)) / 8 : 0;                             \
        out = put_name(out, name);                                                               \
        *out++ = 0x90 + planes;                                                                  \
        for (unsigned shift = 0; shift < 8 * planes; shift += 8, out += count) {                 \
            out = put_bin_header(out, count);                                                    \
            EACH_ROW(count, out[row] = values[row] >> shift);                                    \
        }                                                                                        \
        return out;                                                                              \
    }

DEFINE_PUT_COLUMN(put_column_8, uint8_t)
DEFINE_PUT_COLUMN(put_column_16, uint16_t)
DEFINE_PUT_COLUMN(put_column_32, uint32_t)
DEFINE_PUT_COLUMN(put_column_64, uint64_t)

static void subtract(uint64_t *restrict steps, const int64_t *restrict times, size_t count)
{
    steps[0] = 0;
    EACH_ROW(count - 1, steps[row + 1] = times[row + 1] - times[row]);
}

/* `steps` is scratch space for a value a record. Gives the bytes written. */
EXPORTED size_t offtrace_planes(const Columns *c, size_t count, uint64_t *steps, uint8_t *start)
{
    enum { MAP_OF_EIGHT = 0x88 };
    subtract(steps, c->time, count);
    uint8_t *out = start;
    *out++ = MAP_OF_EIGHT;
    out = put_column_64(out, "time", steps, count);
    out = put_column_32(out, "lag", c->lag, count);
    out = put_column_32(out, "value", (const uint32_t *)c->value, count);
    out = put_column_16(out, "function", c->function, count);
    out = put_column_8(out, "flags", c->flags, count);
    out = put_column_8(out, "depth", c->depth, count);
    out = put_column_16(out, "thread", c->thread, count);
    out = put_column_32(out, "size", c->size, count);
    return out - start;
}
