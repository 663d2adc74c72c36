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

Object *new_object(const void *address, unsigned kind)
{
    Object *object = find_object(address);
    if (unlikely(object && object->announced)) {
        object->announced = false;
        return object;
    }
    uint64_t id = NEXT(session->objects[kind]) << 8 | kind;
    if (object) {
        free(object->state);
        *object = (Object){.address = address, .id = id};
        return object;
    }
    lock_state();
    if (!(object = find_object(address))) {
        if (++object_count > object_table->mask / 2)
            grow(2 * (object_table->mask + 1));
        object = allocate(sizeof *object);
        *object = (Object){.address = address, .id = id};
        place(object_table, object);
    }
    unlock_state();
    return object;
}

typedef struct Label {
    struct Label *next;
    uint32_t number;
    char text[];
} Label;

uint32_t intern_label(Thread *t, const char *text)
{
    enum { BUCKETS = 1024 };
    static Label *buckets[BUCKETS];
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
    unlock_state();
    return label->number;
}
