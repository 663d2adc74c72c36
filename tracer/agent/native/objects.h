/* Numbers the API's objects. A handle's address may be reused; an object's id never is. */
#pragma once

typedef struct {
    const void *address;
    uint64_t id;    /* the serial number within its kind, times 256, plus the kind */
    uint32_t label; /* of the kernel that it is, or 0 */
    bool announced; /* a callback was given it before the call that makes it returned */
    void *state;    /* one allocation of the capture rules', freed when the address is reused */
} Object;

typedef struct {
    size_t mask;
    Object *slots[];
} ObjectTable;

/* objects.c */
extern ObjectTable *object_table;
Object *new_object(const void *address, unsigned kind);
/* The number of a kernel's name. Heads carry it, so that readers can sort calls by kernel. */
uint32_t intern_label(Thread *t, const char *text);

static inline size_t first_slot(const void *address)
{
    return (uintptr_t)address * 0x9e3779b97f4a7c15 >> 32;
}

static inline Object *find_object(const void *address)
{
    ObjectTable *table = LOAD(object_table);
    for (size_t slot = first_slot(address);; slot++) {
        Object *object = LOAD(table->slots[slot & table->mask]);
        if (!object || object->address == address)
            return object;
    }
}

static inline unsigned kind_of(const Object *object) { return object->id & 0xff; }

/* A handle that no recorded call made gets an id too: replay then knows that it lacks it. */
static inline uint64_t id_of(const void *address, unsigned kind)
{
    if (!address)
        return 0;
    Object *object = find_object(address);
    return (object ? object : new_object(address, kind))->id;
}

static inline uint32_t label_of(const void *address)
{
    Object *object = find_object(address);
    return object ? object->label : 0;
}
