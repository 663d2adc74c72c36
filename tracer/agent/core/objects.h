/* Numbers the API's objects. A handle's address may be reused; an object's id never is. */
#pragma once

typedef struct {
    const void *address;
    uint64_t id;    /* the serial number within its kind (0 until used), times 256, plus the kind */
    uint32_t label; /* of the kernel that it is, or 0 */
    bool announced; /* a callback was given it before the call that makes it returned */
    bool made;      /* by a call in this trace */
    bool outlived;  /* an unrecorded call has made another object here since */
    bool being_described; /* by synthetic calls, which other threads must wait for */
    bool defined;   /* a snapshot has written all its bytes */
    bool is_lent;   /* code outside the API uses it too, so the agent must not read it unasked */
    bool is_mixed;  /* kernels have taken it as several types, or as one that says nothing */
    Elements elements;
    int32_t retains; /* by the program, since it was described */
    void *state;    /* the capture rules', freed when the address is reused */
    void (*free_state)(void *); /* if `free` will not do */
    uint64_t born, saved;       /* epochs: of the program's call that made it; of its contents */
    uint64_t follows;           /* of an event: the last ticket given before its command */
} Object;

typedef struct {
    size_t mask;
    Object *slots[];
} ObjectTable;

/* objects.c */
extern ObjectTable *object_table;
Object *new_object(const void *address, unsigned kind);
/* The object at this address, which need not be in the trace. */
Object *track_object(const void *address, unsigned kind);
/* Gives an id to a handle that no recorded call has made. */
Object *number_object(const void *address, unsigned kind) __attribute__((returns_nonnull));
/* Drops an address's state, since an unrecorded call has created another object there. */
void forget_object(const void *address);
/* Clears all ids, for a new segment. Labels last as long as the session. */
void unnumber_objects(void);
void forget_labels(void);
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
        if (likely(!object || object->address == address))
            return object;
    }
}

static inline unsigned kind_of(const Object *object) { return object->id & 0xff; }
static inline bool has_number(const Object *object) { return object->id >> 8; }

/* A handle that no recorded call made gets an id too: replay can then name it as missing. */
static inline Object *numbered(const void *address, unsigned kind)
{
    if (unlikely(!address))
        return NULL;
    Object *object = find_object(address);
    return likely(object) && likely(has_number(object)) ? object : number_object(address, kind);
}

static inline uint64_t id_of(const void *address, unsigned kind)
{
    return address ? numbered(address, kind)->id : 0;
}

static inline bool is_made(const void *address, unsigned kind)
{
    Object *object = find_object(address);
    return object && object->made && !object->outlived && kind_of(object) == kind;
}

static inline uint32_t label_of(const Object *object) { return object ? object->label : 0; }
