#include "agent.h"

ObjectTable *object_table;
static size_t object_count;

static void place(ObjectTable *table, Object *object)
{
    size_t slot = first_slot(object->address);
    while (table->slots[slot & table->mask])
        slot++;
    STORE(table->slots[slot & table->mask], object);
}

/* The old table is never freed: other threads read it without a lock. */
static void grow(size_t slot_count)
{
    ObjectTable *old = object_table;
    ObjectTable *table = allocate(sizeof *table + slot_count * sizeof(Object *));
    table->mask = slot_count - 1;
    for (size_t slot = 0; old && slot <= old->mask; slot++)
        if (old->slots[slot])
            place(table, old->slots[slot]);
    STORE(object_table, table);
}

__attribute__((constructor)) static void make_first_table(void) { grow(1024); }

static void drop_state(Object *object)
{
    (object->free_state ?: free)(object->state);
    object->state = object->free_state = NULL;
}

static void reset(Object *object, unsigned kind)
{
    drop_state(object);
    *object = (Object){.address = object->address, .id = kind,
                       .being_described = object->being_described};
}

/* Every call reads its objects. Allocated one by one, they would share cache lines with small blocks
 * of the driver's that other threads keep writing. They are never freed. */
static Object *allocate_object(void)
{
    enum { BATCH = 256 };
    static Object *next, *end;
    if (next == end) {
        next = allocate(BATCH * sizeof *next);
        end = next + BATCH;
    }
    return next++;
}

static Object *find_or_add(const void *address, unsigned kind)
{
    Object *object = find_object(address);
    if (object)
        return object;
    lock_state();
    if (!(object = find_object(address))) {
        if (++object_count > object_table->mask / 2)
            grow(2 * (object_table->mask + 1));
        object = allocate_object();
        *object = (Object){.address = address, .id = kind};
        place(object_table, object);
    }
    unlock_state();
    return object;
}

Object *track_object(const void *address, unsigned kind)
{
    Object *object = find_or_add(address, kind);
    if (kind_of(object) != kind)
        reset(object, kind);
    return object;
}

/* A call that began in an earlier segment may return in this one. */
static bool is_in_earlier_segment(void) { return this_thread && this_thread->segment != this_segment; }

Object *number_object(const void *address, unsigned kind)
{
    Object *object = find_or_add(address, kind);
    kind = kind_of(object);
    if (!is_in_earlier_segment())
        __sync_val_compare_and_swap(&object->id, kind, NEXT(session->objects[kind]) << 8 | kind);
    return object;
}

Object *new_object(const void *address, unsigned kind)
{
    Object *object = track_object(address, kind);
    if (unlikely(object->announced)) {
        object->announced = false;
        return object;
    }
    /* An object that is only being described keeps its state, and the id that a query gave it. */
    bool described = this_thread && is_synthetic(this_thread);
    if (!described)
        reset(object, kind);
    if (is_in_earlier_segment())
        return object;
    if (object->made || !has_number(object))
        object->id = NEXT(session->objects[kind]) << 8 | kind;
    object->born = described ? 0 : LOAD(contents_epoch);
    object->saved = 0;
    object->outlived = object->defined = false;
    object->made = true;
    return object;
}

void forget_object(const void *address)
{
    Object *object = address ? find_object(address) : NULL;
    if (object) {
        drop_state(object);
        object->outlived = object->made;
    }
}

typedef struct Label {
    struct Label *next;
    uint32_t number;
    char text[];
} Label;

enum { BUCKETS = 1024 };
static Label *buckets[BUCKETS];

void unnumber_objects(void)
{
    lock_state();
    expire_contents();
    for (size_t slot = 0; slot <= object_table->mask; slot++) {
        Object *object = object_table->slots[slot];
        if (object) {
            object->id = kind_of(object);
            object->label = 0;
            object->made = object->outlived = object->announced = false;
        }
    }
    unlock_state();
}

void forget_labels(void)
{
    lock_state();
    for (Label **bucket = buckets; bucket < buckets + BUCKETS; bucket++) {
        for (Label *label; (label = *bucket); free(label))
            *bucket = label->next;
    }
    unlock_state();
}

uint32_t intern_label(Thread *t, const char *text)
{
    if (t->session != session)
        return 0;
    size_t length = strlen(text);
    Label **bucket = &buckets[hash_bytes(text, length) % BUCKETS];
    lock_state();
    Label *label = *bucket;
    while (label && strcmp(label->text, text) != 0)
        label = label->next;
    if (!label) {
        label = allocate(sizeof *label + length + 1);
        *label = (Label){*bucket, NEXT(t->session->labels)};
        memcpy(label->text, text, length);
        *bucket = label;
        begin_fact(t, "label", 2);
        key_uint(t, "number", label->number);
        key_text(t, "text", text);
    }
    uint32_t number = label->number;
    unlock_state();
    return number;
}
