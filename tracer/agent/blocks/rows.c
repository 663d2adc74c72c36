/* Turns records into rows, and rejects those that are not plain. Python decodes and checks those. */
#include "plans.h"
#include "unpack.h"

enum { NIL = 0xc0, TRUE = 0xc3, SHORTEST_ARRAY = 3 };

typedef struct {
    const uint8_t *at, *end;
} Cursor;

typedef struct {
    enum { OTHER, IS_NIL, IS_TRUE, IS_NUMBER, IS_BYTES, IS_BLOB, IS_LIST, IS_MAP } type;
    Word number; /* or the length */
    const uint8_t *bytes;
} Value;

typedef struct {
    Word *at, *end;
} Pool;

static inline Word big_endian(const uint8_t *at, size_t size)
{
    Word number = 0;
    while (size--)
        number = number << 8 | *at++;
    return number;
}

/* The items of a list or a map follow it. */
static inline Value next(Cursor *c)
{
    const uint8_t *at = c->at;
    if (at == c->end)
        return (Value){0};
    const uint8_t tag = *at;
    const Header header = header_at(at, c->end - at);
    if (header.size > (size_t)(c->end - at))
        return (Value){0};
    c->at += header.size;
    if (tag < 0x80)
        return (Value){IS_NUMBER, tag, NULL};
    if (header.kind != SCALAR)
        return (Value){header.kind == LIST ? IS_LIST : IS_MAP, header.inside, NULL};
    if (tag >= 0xcc && tag <= 0xcf)
        return (Value){IS_NUMBER, big_endian(at + 1, header.size - 1), NULL};
    if (tag < NIL || (tag >= 0xc4 && tag <= 0xc6) || (tag >= 0xd9 && tag <= 0xdb)) {
        const size_t start = tag < NIL ? 1 : 1 + LENGTH[tag & 31];
        return (Value){IS_BYTES, header.size - start, at + start};
    }
    if (tag == 0xd7 && at[1] == BLOB_EXTENSION && !(at[2] & 0x80))
        return (Value){IS_BLOB, big_endian(at + 2, 8), NULL};
    return (Value){tag == NIL ? IS_NIL : tag == TRUE ? IS_TRUE : OTHER, 0, NULL};
}

static bool skip(Cursor *c)
{
    const size_t size = size_at(c->at, c->end - c->at);
    c->at += size;
    return size;
}

static bool says(Value value, const char *text)
{
    return text && value.type == IS_BYTES && value.number == strlen(text) &&
           !memcmp(value.bytes, text, value.number);
}

static Word *zeros(Pool *pool, Word count)
{
    if (count > (Word)(pool->end - pool->at))
        return NULL;
    pool->at += count;
    return memset(pool->at - count, 0, count * sizeof(Word));
}

static bool take_list(Cursor *c, Word count, bool is_counted, Pool *pool, Word *argument)
{
    Word *words = count <= MOST_LISTED ? zeros(pool, count + SHORTEST_ARRAY) : NULL;
    if (!(*argument = (Word)words))
        return false;
    if (is_counted)
        *words++ = count;
    while (count--) {
        const Value item = next(c);
        if (item.type != IS_NUMBER)
            return false;
        *words++ = item.number;
    }
    return true;
}

/* `length` gets that of any bytes. */
static bool take_argument(Cursor *c, Row *row, int position, Pool *pool, Word *length)
{
    Value value = next(c);
    Word *argument = &row->arguments[position], *text;
    const bool is_number = value.type == IS_NUMBER, is_nil = value.type == IS_NIL;
    *argument = value.number;
    switch ((Kind)row->plan->kinds[position]) {
    case NUMBER:
    case HANDLE:
    case DATA:
        return is_number;
    case ZERO:
        return is_number && !value.number;
    case ONE:
        return is_number && value.number == 1;
    case NONZERO:
        return is_number && value.number;
    case CAPACITY:
        return is_number && value.number <= MOST_OUTPUT_ITEMS;
    case HANDLES:
    case NUMBERS:
        if (value.type != IS_LIST)
            return is_nil;
        return take_list(c, value.number, row->plan->kinds[position] == HANDLES, pool, argument);
    case TEXT:
        if (value.type != IS_BYTES || !(text = zeros(pool, value.number / sizeof(Word) + 1)))
            return false;
        *argument = (Word)memcpy(text, value.bytes, value.number);
        return true;
    case ARGUMENT:
        if (is_nil)
            return true;
        if (value.type == IS_LIST) {
            const Value id = next(c);
            if (value.number != 2 || id.type != IS_NUMBER || !(row->named = id.number))
                return false;
            if ((value = next(c)).number != sizeof(Word))
                return false;
        }
        /* fall through */
    case BYTES:
        *argument = (Word)value.bytes, *length = value.number;
        return value.type == IS_BYTES;
    case SUBSTITUTE:
        *argument = value.type == IS_TRUE || value.number ? row->plan->substitute : 0;
        return is_nil || is_number || value.type == IS_TRUE;
    case NEW_HANDLE:
    case STATUS:
        *argument = value.type == IS_TRUE;
        return is_nil || value.type == IS_TRUE;
    }
    return false;
}

static bool skip_note(Cursor *c, const char *name)
{
    Cursor inside = *c;
    return next(&inside).type == IS_MAP && says(next(&inside), "note") && says(next(&inside), name) && skip(c);
}

/* It may come before a return's values, or after. `wanted` gets the field that the plan names. */
static bool take_note(Cursor *c, const Plan *plan, Value *wanted)
{
    if (c->at == c->end || header_at(c->at, c->end - c->at).kind != MAP)
        return true;
    if (plan->skipped_note && !skip_note(c, plan->skipped_note))
        return false;
    if (next(c).number != 2 * plan->fields || wanted->type || !says(next(c), "note") || !says(next(c), plan->note))
        return false;
    for (Word left = plan->fields - 1; left; left--)
        if (says(next(c), plan->field))
            *wanted = next(c);
        else if (!skip(c))
            return false;
    return true;
}

static bool take_rest(Cursor *c, const Plan *plan, Value *wanted)
{
    return take_note(c, plan, wanted) && c->at == c->end;
}

static bool take_return(Cursor *c, Row *row, bool makes)
{
    const Value values = next(c);
    if (values.type != IS_LIST)
        return false;
    for (int64_t position = 0; position < (int64_t)values.number; position++)
        if (makes && position == row->plan->made) {
            const Value id = next(c);
            row->made = id.type == IS_NUMBER ? id.number : 0;
        } else if (!position && row->plan->effect == MAP_MEMORY) {
            const Value address = next(c);
            if (address.type != IS_NUMBER)
                return false;
            row->result = address.number;
        } else if (!skip(c))
            return false;
    return row->made || !makes;
}

static bool take_call(Row *row, Cursor entry, Cursor return_, Pool *pool)
{
    const Plan *plan = row->plan;
    Value wanted = {0};
    if (plan->effect == NOTIFIED) {
        if (!take_rest(&entry, plan, &wanted))
            return false;
        row->arguments[plan->subject] = wanted.number;
        return wanted.type == IS_NUMBER;
    }
    const Value values = next(&entry);
    if (values.type != IS_LIST || values.number != (Word)plan->count)
        return false;
    bool makes = plan->made == 0;
    Word length = -1;
    for (int position = 0; position < plan->count; position++) {
        if (!take_argument(&entry, row, position, pool, &length))
            return false;
        makes |= plan->kinds[position] == NEW_HANDLE && row->arguments[position];
    }
    if (!take_rest(&entry, plan, &wanted) || !take_note(&return_, plan, &wanted) ||
        !take_return(&return_, row, makes) || !take_rest(&return_, plan, &wanted))
        return false;
    if (wanted.type == IS_BLOB)
        row->blob = wanted.number;
    else if (wanted.type == IS_BYTES)
        row->data = wanted.bytes, length = wanted.number;
    else if (plan->field)
        return false;
    if (plan->field && row->arguments[plan->length] > MOST_DATA)
        return false;
    return length == (Word)-1 || length == row->arguments[plan->length];
}

/* False for an unmap whose map is not the latest plain one. C could not issue it, and finding that
 * out in mid-run would cost more. */
static bool pairs_up(const Row *row, const Row **map)
{
    if (row->plan->effect == MAP_MEMORY)
        *map = row;
    if (row->plan->effect != UNMAP_MEMORY)
        return true;
    const Row *open = *map;
    *map = NULL;
    return open && open->result == row->arguments[row->plan->detail];
}

/* `records` has a row for each of: its plan's address, its call, and the start and end of its entry
 * and of its return, within the payload. Arrays and names are copied to the pool. */
EXPORTED void offtrace_rows(const uint8_t *payload, const int64_t (*records)[6], size_t count, Row *rows,
                            Word *pool_start, size_t pool_words)
{
    Pool pool = {pool_start, pool_start + pool_words};
    const Row *map = NULL;
    for (Row *row = rows; row < rows + count; row++, records++) {
        const int64_t *r = *records;
        *row = (Row){.plan = (const Plan *)r[0], .call = r[1], .blob = -1};
        const Cursor entry = {payload + r[2], payload + r[3]}, return_ = {payload + r[4], payload + r[5]};
        if (!take_call(row, entry, return_, &pool) || !pairs_up(row, &map))
            row->plan = NULL;
    }
}
