/* A plan says how to re-issue one function's plain calls, and a row is one such call. Plans come
 * from the API's table, so no code here knows a function. As in replay/engine/native/layout.py. */
#pragma once
#include "blocks.h"

enum { MOST_ARGUMENTS = 10, MOST_LISTED = 64, MOST_OUTPUT_ITEMS = 4096, MOST_DATA = 8 << 20 };

typedef uint64_t Word;
/* A function that takes fewer integers or pointers ignores the rest. */
typedef Word Function(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

typedef enum {
    NUMBER,
    /* Numbers that C takes only with these values. With any other, Python replays the call. */
    ZERO,
    ONE,
    NONZERO,
    CAPACITY, /* at most MOST_OUTPUT_ITEMS */
    HANDLE,
    HANDLES,
    NUMBERS,
    TEXT,
    BYTES,
    ARGUMENT,   /* a kernel's: bytes, NULL or a handle */
    SUBSTITUTE, /* an output that nobody reads, or a callback */
    NEW_HANDLE,
    STATUS,
    DATA, /* host memory, whose bytes are in the call's note */
} Kind;

typedef enum {
    NO_EFFECT,
    ALLOCATE,    /* makes memory */
    INSTANTIATE, /* makes a kernel of the subject's, by its name */
    RETAIN,
    RELEASE,
    BIND,
    LAUNCH,
    WRITE,
    READ,
    MAP_MEMORY,   /* a read, whose result is the address of the bytes */
    UNMAP_MEMORY, /* of that address, which is its `detail` */
    AWAIT,        /* succeeds only once the subject's command is over */
    WATCH,        /* asks for a callback when that is so */
    NOTIFIED,     /* an annotation: the callback came */
} Effect;

typedef struct {
    Function *function;
    Word effect, substitute;
    const char *note, *field; /* the one note that a call may have, and what is needed from it */
    Word fields;              /* of that note; one with more is about an earlier command */
    const char *skipped_note; /* one that must come just before `note`, and is not read */
    int8_t count, kinds[MOST_ARGUMENTS];
    /* Positions among the arguments, or -1. `length` is that of the bytes or the data. */
    int8_t subject, queue, detail, size, length;
    int8_t made; /* the new object's position in the return record, or -1 */
} Plan;

typedef struct {
    const Plan *plan; /* NULL if the call needs Python */
    int64_t call;
    Word arguments[MOST_ARGUMENTS]; /* a handle is its object's id; a list begins with its count */
    Word made;                      /* the id of the new object */
    Word named;                     /* the id in a kernel's argument */
    Word result;                    /* a map's, as recorded */
    const void *data;               /* NULL until its blob has been read */
    int64_t blob;                   /* its number, or -1 */
} Row;
