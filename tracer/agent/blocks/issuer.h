/* What C knows while it issues a run of rows. Python lends it each object when that is first
 * needed, and takes all back before it replays a call itself. As in replay/engine/native/layout.py. */
#pragma once
#include "plans.h"

enum { MOST_OBJECTS = 1 << 13, PLACES = 4 * MOST_OBJECTS, MOST_SETTINGS = 1 << 16 };

typedef enum {
    DONE,
    NEEDS_OBJECT, /* the last of `objects`, which has only its id so far */
    NEEDS_DATA,
    DECLINED, /* nothing was issued, and Python must replay the row */
    FAILED,
    DIFFERS,
} Stop;

enum {
    IS_MEMORY = 1 << 0,
    IN_ORDER = 1 << 1,
    PYTHON_RELEASES = 1 << 2, /* its last reference */
    PYTHON_TRANSFERS = 1 << 3,
    FRESH = 1 << 4, /* nothing has touched it, not even the poison */
    POISONED = 1 << 5,
    HAS_WRITER = 1 << 6,
    OVERWRITTEN = 1 << 7, /* the writers that Python knew of are gone */
    COMPARED = 1 << 8,    /* since its last writer */
    HELD = 1 << 9,        /* by a reference that C took for the replay */
    ALIVE = 1 << 10,      /* even without a reference of the program's */
};

enum { TAKES_WORDS = 1, TAKES_HANDLES = 2, CONSTANT = 4 };

typedef struct {
    const char *name;
    const uint8_t *parameters; /* the flags of each */
    Word count, number;
} Signature;

typedef struct {
    Word object;    /* the id of what the argument names, or 0 */
    const Row *row; /* NULL if it was set before this run */
} Setting;

typedef struct {
    Word id, handle, flags, place;
    int64_t references, callbacks;
    const Row *maker; /* NULL if it is lent */
    /* A kernel's own; a program's all, up to one with no name; for memory, its writer's. */
    const Signature *signature;
    Setting *settings;
    Word size, poisoned_on; /* the id of the queue on which commands may simply follow the poison */
    const Row *writer;
    Word writer_parameter;
} Object;

/* A call of the replay's own. */
typedef struct {
    Function *function;
    Word arguments[MOST_ARGUMENTS];
    uint8_t sources[MOST_ARGUMENTS]; /* a `Source` for each */
} Template;

typedef enum { LITERAL, QUEUE, SUBJECT, SUBJECT_ADDRESS, SUBJECT_SIZE, SOURCES } Source;

typedef struct {
    /* Words of the heartbeat, which the parent reads after a crash. */
    volatile int64_t *current_call, *calls, *launches, *checks, *bytes_checked, *results;
    Template poison_bytes, poison_words, wait, hold;
    uint8_t *found; /* MOST_DATA bytes, for a read */
    const void *compared; /* the bytes of the last read; while `map` is open, its live address */
    Word may_transfer;
    const Row *map; /* the one that is still open, or NULL. Meanwhile C declines other transfers. */
    const Row *row; /* the next to issue, or the one that stopped the run */
    int64_t status;
    Word count, settings_used;
    Object objects[MOST_OBJECTS];
    uint16_t places[PLACES]; /* a hash table of one more than each object's position */
    Setting settings[MOST_SETTINGS];
} Issuer;
