/* Issues a run of calls that replay/engine/prepared_calls.py has encoded. It knows no function. */
#include "blocks.h"

enum { MOST_ARGUMENTS = 9 };

typedef uint64_t Word;
/* A function that takes fewer integers or pointers ignores the rest. */
typedef int32_t Function(Word, Word, Word, Word, Word, Word, Word, Word, Word);

typedef struct {
    Function *function;
    int64_t call, is_launch;
    Word loads; /* a bit for each argument that is the address of its value */
    Word arguments[MOST_ARGUMENTS];
} Row;

/* Words of the heartbeat, which the parent reads after a crash. */
typedef struct {
    volatile int64_t *current_call, *calls, *launches;
} Progress;

/* Stops at the first call that fails, and gives its status. */
EXPORTED int64_t offtrace_issue(const Row *row, size_t count, const Progress *progress)
{
    for (; count--; row++) {
        Word a[MOST_ARGUMENTS];
        for (int i = 0; i < MOST_ARGUMENTS; i++)
            a[i] = row->loads >> i & 1 ? *(const Word *)row->arguments[i] : row->arguments[i];
        *progress->current_call = row->call;
        ++*progress->calls;
        int32_t status = row->function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8]);
        if (status)
            return status;
        *progress->launches += row->is_launch;
    }
    return 0;
}
