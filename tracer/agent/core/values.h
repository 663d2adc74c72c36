/* Writes values as msgpack. Fixed-size values do not check for room: see `make_room`. */
#pragma once

/* No real argument is larger. A larger count comes from an invalid call. */
enum { LARGEST_ARRAY_BYTES = 1 << 26 };

/* The low `size` bytes of a word. After a store of a char, which may alias anything, the compiler
 * would load all that it knew again. Nothing else in the agent has this type. */
static inline void put_packed(Thread *t, uint64_t bytes, unsigned size)
{
    typedef unsigned long long Unaligned __attribute__((aligned(1)));
    *(Unaligned *)t->at = bytes;
    t->at += size;
}

static inline void put_byte(Thread *t, uint8_t byte) { put_packed(t, byte, 1); }
static inline void put_nil(Thread *t) { put_byte(t, 0xc0); }
static inline void put_bool(Thread *t, bool value) { put_byte(t, 0xc2 + value); }

/* A type byte, then the low `size` bytes of the value, most significant first. */
static inline void put_tagged(Thread *t, uint8_t tag, uint64_t value, unsigned size)
{
    value = __builtin_bswap64(value << (64 - 8 * size));
    if (size < 8)
        return put_packed(t, tag | value << 8, 1 + size);
    put_byte(t, tag);
    put_packed(t, value, size);
}

static inline void encode_uint(Thread *t, uint64_t value)
{
    if (value < 0x80)
        put_byte(t, value);
    else if (likely(value <= UINT32_MAX))
        put_tagged(t, 0xce, value, 4);
    else
        put_tagged(t, 0xcf, value, 8);
}

HELPER void put_uint(Thread *t, uint64_t value) { encode_uint(t, value); }

/* Gives the handle's object, which is NULL only if the handle is. */
HELPER Object *put_handle(Thread *t, const void *handle, unsigned kind)
{
    Object *object = numbered(handle, kind);
    encode_uint(t, object ? object->id : 0);
    return object;
}

HELPER void put_int(Thread *t, int64_t value)
{
    if (value >= 0)
        encode_uint(t, value);
    else
        put_tagged(t, 0xd3, value, 8);
}

static inline void put_float(Thread *t, double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_tagged(t, 0xcb, bits, 8);
}

static inline void put_address(Thread *t, const void *address) { put_uint(t, (uintptr_t)address); }

static inline void put_array(Thread *t, size_t count)
{
    if (count < 16)
        put_byte(t, 0x90 + count);
    else
        put_tagged(t, 0xdd, count, 4);
}

/* values.c */
/* Asks the kernel each time, unlike `readable`. */
bool is_mapped(const void *address);
bool is_writable(void *address);
bool probe_pages(Thread *t, const void *start, size_t size);
/* The string's length, up to `limit` if that is not zero, or -1 if it cannot be read. */
ptrdiff_t readable_length(Thread *t, const char *string, size_t limit);
void put_string(Thread *t, const char *text, size_t length);
void put_program_string(Thread *t, const char *string, size_t limit);
void put_program_data(Thread *t, const void *data, size_t size);
void put_properties(Thread *t, const uint64_t *list);

/* An invalid call may pass a wild pointer that the driver never follows. A page that was
 * readable once is trusted, so that cheap calls need no system call. */
static inline bool readable(Thread *t, const void *start, size_t size)
{
    uintptr_t page = (uintptr_t)start / PAGE;
    if (likely(size <= PAGE - (uintptr_t)start % PAGE && t->known_pages[page % KNOWN_PAGES] == page + 1))
        return true;
    return probe_pages(t, start, size);
}

static inline bool are_readable(Thread *t, const void *items, size_t count, size_t item_size)
{
    size_t size;
    return !__builtin_mul_overflow(count, item_size, &size) && size <= LARGEST_ARRAY_BYTES
           && readable(t, items, size);
}

/* True if the items can be read. Otherwise writes nil for NULL and false for a bad pointer. */
HELPER bool can_follow(Thread *t, const void *items, size_t count, size_t item_size)
{
    if (!items)
        put_nil(t);
    else if (!are_readable(t, items, count, item_size))
        put_bool(t, false);
    else
        return true;
    return false;
}

HELPER void put_handles(Thread *t, void *const *handles, size_t count, unsigned kind)
{
    if (!can_follow(t, handles, count, sizeof *handles))
        return;
    put_array(t, count);
    for (size_t i = 0; i < count; i++) {
        put_handle(t, handles[i], kind);
        make_room(t);
    }
}

/* An array of addresses or of 64-bit numbers. */
HELPER void put_words(Thread *t, const void *words, size_t count, bool is_signed)
{
    if (!can_follow(t, words, count, sizeof(int64_t)))
        return;
    put_array(t, count);
    for (size_t i = 0; i < count; i++) {
        int64_t word;
        memcpy(&word, (const int64_t *)words + i, sizeof word);
        if (is_signed && word < 0)
            put_int(t, word);
        else
            encode_uint(t, word);
        make_room(t);
    }
}

/* An output that was not written: nil for NULL, otherwise true. */
static inline void put_unwritten(Thread *t, bool given) { given ? put_bool(t, true) : put_nil(t); }

/* Of 4 or 8 bytes. */
static inline uint64_t scalar_at(const void *data, size_t size)
{
    uint32_t half;
    uint64_t whole;
    return size == 4 ? (memcpy(&half, data, 4), half) : (memcpy(&whole, data, 8), whole);
}

/* put_program_data, made quick for the sizes of scalars. */
static inline void put_small_data(Thread *t, const void *data, size_t size)
{
    if (unlikely(!data || (size != 4 && size != 8) || !readable(t, data, size))) {
        put_program_data(t, data, size);
        return;
    }
    uint64_t bytes = scalar_at(data, size);
    put_tagged(t, 0xc4, size, 1);
    put_packed(t, bytes, size);
}

/* The object whose handle is stored in these bytes, if any. */
static inline Object *object_in(Thread *t, const void *data, size_t size)
{
    const void *address;
    if (size != sizeof address || !data || !readable(t, data, size))
        return NULL;
    memcpy(&address, data, size);
    Object *object = find_object(address);
    return object && has_number(object) ? object : NULL;
}

/* Keys are literals, and writing one takes a store or two once its length is known. */
#define FOR_LITERALS static inline __attribute__((always_inline))

FOR_LITERALS void put_text(Thread *t, const char *text)
{
    size_t length = strlen(text);
    if (!__builtin_constant_p(length) || length >= 32) {
        put_string(t, text, length);
        return;
    }
    put_byte(t, 0xa0 + length);
    t->at = mempcpy(t->at, text, length);
    make_room(t);
}

FOR_LITERALS void key_uint(Thread *t, const char *key, uint64_t value)
{
    put_text(t, key);
    put_uint(t, value);
}

FOR_LITERALS void key_text(Thread *t, const char *key, const char *value)
{
    put_text(t, key);
    put_text(t, value);
}

FOR_LITERALS void begin_map(Thread *t, const char *kind, const char *name, unsigned keys)
{
    t->flags |= HAS_NOTES;
    put_tagged(t, 0xde, 1 + keys, 2);
    key_text(t, kind, name);
}

/* A note is a map with what a call's arguments do not show. `keys` more follow its name. */
FOR_LITERALS void begin_note(Thread *t, const char *name, unsigned keys)
{
    begin_map(t, "note", name, keys);
}

/* A fact is a note that is also kept in the trace's index. Keep them few. */
FOR_LITERALS void begin_fact(Thread *t, const char *name, unsigned keys)
{
    t->flags |= HAS_FACTS;
    begin_map(t, "fact", name, keys);
}

/* Says that something which replay needs could not be captured. */
void put_gap(Thread *t, const char *format, ...) __attribute__((format(printf, 2, 3)));
