/* Under unified shared memory or zero-copy, a kernel uses the host's memory in place.
 *
 * So a launch saves, before and after its kernel, the memory that its items name or point to, and
 * all that pointers in there lead to.
 */
#include "rules.h"

#include <sys/uio.h>
#include <unistd.h>

enum { WORD = sizeof(uintptr_t), NO_ITEM = -1, PIECE_BYTES = 1 << 18 };
/* Where a variable's end is not known: how much is saved, and how much is searched for pointers. */
enum { MOST_OPEN_BYTES = 64 << 20, SEARCHED_BYTES = 256 };

typedef struct {
    Range range;
    int item;        /* that leads to it */
    bool is_guess;   /* it may be none of the kernel's, and change for other reasons */
    bool is_open;    /* it begins at a variable, and goes on beyond it */
    bool is_private; /* the device gets a copy, so it is only searched */
} Reached;

typedef struct {
    Thread *t;
    HostLayout layout;
    Ranges searched; /* by their first byte; the tag is `is_guess` */
    Ranges named;    /* by the items */
    uintptr_t *words; /* room for a piece */
    Reached *all;
    size_t count, room;
} Search;

/* What data directives have mapped: only they tell the size of some memory. */
static Ranges declared;
/* Each `declare target` variable stays on the host, and the device has a pointer to it. */
static uintptr_t *references;
static size_t reference_count;

void remember_reference(const void *slot)
{
    lock_state();
    size_t i = 0;
    while (i < reference_count && references[i] != (uintptr_t)slot)
        i++;
    if (i == reference_count && !(references = realloc(references, ++reference_count * WORD)))
        abort();
    references[i] = (uintptr_t)slot;
    unlock_state();
}

void follow_declared_range(const Construct *c, const Map *map)
{
    Range range = range_of(map->begin, map->size), known = find_range(&declared, range);
    if (c->kind == DATA_BEGIN && known.size < range.size)
        add_range(&declared, range);
    else if (c->kind == DATA_END && known.size == range.size)
        remove_ranges(&declared, range);
}

/* Memory that was only found through pointers may be another thread's, and be freed at any time. */
static bool copy_piece(uint8_t *piece, uintptr_t start, size_t size)
{
    struct iovec to = {piece, size}, from = {(void *)start, size};
    bool is_whole = process_vm_readv(getpid(), &to, 1, &from, 1, 0) == (ssize_t)size;
    if (!is_whole)
        memset(piece, 0, size);
    return is_whole;
}

void put_host_range(Thread *t, const char *role, Range range)
{
    uint8_t *piece = allocate(LESSER(range.size, PIECE_BYTES));
    bool is_whole = true, is_small = range.size <= PIECE_BYTES;
    begin_note(t, role, 3);
    key_region(t, span((void *)range.start, range.size));
    put_text(t, "data");
    if (!is_small)
        begin_blob(t, range.size);
    for (size_t at = 0, size; at < range.size; at += size) {
        size = LESSER(range.size - at, PIECE_BYTES);
        is_whole &= copy_piece(piece, range.start + at, size);
        is_small ? put_region_data(t, span(piece, size)) : put_bulk(t, piece, size);
    }
    free(piece);
    if (!is_whole && range.tag != IS_GUESS)
        put_gap(t, "host memory that a kernel may use could not be read");
}

static void add(Search *s, Reached reached)
{
    if (!reached.range.size || !readable(s->t, (void *)reached.range.start, reached.range.size))
        return;
    if (s->count == s->room && !(s->all = realloc(s->all, (s->room = 2 * s->room + 16) * sizeof reached)))
        abort();
    s->all[s->count++] = reached;
}

/* A word that was found in data may only look like a pointer, so it must lead to the program's own. */
static void follow(Search *s, uintptr_t pointer, Reached from, bool is_in_data)
{
    if (!is_address(pointer))
        return;
    if (find_range(&s->named, (Range){pointer, 0, 0}).size || allocation_holding((void *)pointer).size
        || shared_at((void *)pointer).size)
        return;
    Extent extent = {find_range(&declared, (Range){pointer, 0, 0}), IN_ALLOCATION};
    if (!extent.range.size)
        extent = extent_at(s->t, &s->layout, pointer);
    Range first = {extent.range.start, 1, from.is_guess}, known = find_range(&s->searched, first);
    if ((is_in_data && extent.kind == IN_OTHER_MEMORY) || (known.size && known.tag <= first.tag))
        return;
    add_range(&s->searched, first);
    bool is_open = extent.kind != IN_ALLOCATION;
    if (is_open && extent.range.size > MOST_OPEN_BYTES) {
        extent.range.size = MOST_OPEN_BYTES;
        if (!from.is_guess)
            put_gap(s->t, "a kernel got a pointer to host memory of unknown size, of which only %d MB were "
                          "saved; name it in a map clause", MOST_OPEN_BYTES >> 20);
    }
    add(s, (Reached){extent.range, from.item, from.is_guess || extent.kind == IN_OTHER_MEMORY, is_open, false});
}

static void search(Search *s, Reached in)
{
    size_t size = in.is_open ? LESSER(in.range.size, SEARCHED_BYTES) : in.range.size;
    for (size_t at = -in.range.start % WORD, count; at + WORD <= size; at += count * WORD) {
        count = LESSER(size - at, PIECE_BYTES) / WORD;
        copy_piece((uint8_t *)s->words, in.range.start + at, count * WORD);
        for (size_t i = 0; i < count; i++) {
            in.is_guess |= in.is_open && at + i > 0;
            follow(s, s->words[i], in, true);
        }
    }
}

static void add_items(Search *s, const Construct *c)
{
    const uint64_t no_bytes = OMP_TGT_MAPTYPE_LITERAL | OMP_TGT_MAPTYPE_ATTACH;
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        bool is_copied = map->block.size || map->type & OMP_TGT_MAPTYPE_PRIVATE;
        if (map->size <= 0 || map->type & no_bytes || (is_copied && !(map->effects & EFFECT_SENT)))
            continue;
        add(s, (Reached){range_of(map->begin, map->size), map - c->maps, .is_private = is_copied});
        if (!is_copied && find_range(&s->named, range_of(map->begin, map->size)).size < (size_t)map->size)
            add_range(&s->named, range_of(map->begin, map->size));
    }
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        bool is_literal = map->type & OMP_TGT_MAPTYPE_LITERAL;
        if (!map->block.size && (is_literal || !map->size))
            follow(s, (uintptr_t)map->begin, (Reached){.item = map - c->maps}, is_literal);
    }
}

static void put_references(Search *s)
{
    lock_state();
    size_t count = 0;
    uintptr_t *slots = allocate(reference_count * WORD);
    for (size_t i = 0; i < reference_count; i++)
        if (global_at((Range){references[i], WORD, 0}).size) /* else its library is unloaded */
            slots[count++] = references[i];
    unlock_state();
    for (size_t i = 0; i < count; i++) {
        follow(s, *(uintptr_t *)slots[i], (Reached){.item = NO_ITEM}, false);
        begin_note(s->t, "reference", 2);
        key_uint(s->t, "host", slots[i]);
        key_uint(s->t, "address", *(uintptr_t *)slots[i]);
    }
    free(slots);
}

static int by_start(const void *left, const void *right)
{
    const Reached *a = left, *b = right;
    return (a->range.start > b->range.start) - (a->range.start < b->range.start);
}

/* Leaves ranges that are apart, and are the host's own. */
static void merge(Search *s)
{
    size_t kept = 0;
    if (s->count)
        qsort(s->all, s->count, sizeof *s->all, by_start);
    for (const Reached *next = s->all; next < s->all + s->count; next++) {
        Reached *last = kept ? &s->all[kept - 1] : NULL;
        if (next->is_private)
            continue;
        if (!last || !ranges_overlap(last->range, next->range)) {
            s->all[kept++] = *next;
            continue;
        }
        size_t size = next->range.start + next->range.size - last->range.start;
        last->range.size = size > last->range.size ? size : last->range.size;
        last->item = last->is_guess ? next->item : last->item;
        last->is_guess &= next->is_guess;
    }
    s->count = kept;
}

void reach_host_memory(Thread *t, Construct *c)
{
    Search s = {t, .layout.lowest_frame = (uintptr_t)(c + 1), .words = malloc(PIECE_BYTES)};
    if (!s.words)
        abort();
    memset(t->known_pages, 0, sizeof t->known_pages); /* the host may have freed some */
    add_items(&s, c);
    put_references(&s);
    for (size_t i = 0; i < s.count; i++)
        search(&s, s.all[i]);
    merge(&s);
    begin_note(t, "unified", 1);
    put_text(t, "ranges");
    put_array(t, s.count);
    for (const Reached *each = s.all; each < s.all + s.count; each++) {
        put_array(t, 4);
        put_uint(t, each->range.start);
        put_uint(t, each->range.size);
        put_int(t, each->item);
        put_bool(t, each->is_guess);
        make_room(t);
    }
    for (const Reached *each = s.all; each < s.all + s.count; each++) {
        Range range = {each->range.start, each->range.size, each->is_guess ? IS_GUESS : IS_REACHED};
        put_host_range(t, "input", append_map(c)->written = range);
    }
    free_layout(&s.layout);
    clear_ranges(&s.searched);
    clear_ranges(&s.named);
    free(s.all);
    free(s.words);
}
