#include "agent.h"
#include "plain.h"

enum { MOST_WORDS = 16 };

/* A function ignores the words beyond its own parameters. */
static uint32_t call(void *real, const uint64_t *given, size_t count)
{
    uint64_t w[MOST_WORDS] = {0};
    for (size_t i = 0; i < count; i++)
        w[i] = given[i];
    typedef uint64_t W;
    uint32_t (*function)(W, W, W, W, W, W, W, W, W, W, W, W, W, W, W, W) = real;
    return function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12],
                    w[13], w[14], w[15]);
}

static void put_word(Thread *t, int kind, uint64_t word)
{
    if (kind == UNSIGNED_WORD)
        put_uint(t, word);
    else if (kind == SIGNED_WORD)
        put_int(t, word);
    else if (kind == STRING_WORD)
        put_program_string(t, (const char *)word, 0);
    else
        put_handle(t, (const void *)word, kind);
}

uint32_t record_plain(uint16_t function, int slot, const int16_t *kinds, const uint64_t *words)
{
    void *real = slots[function][slot].real;
    size_t count = 0;
    while (kinds[count] != NO_WORD)
        count++;
    KEEP_IN_A_SEGMENT(function);
    Frame frame;
    Thread *t = enter(&frame, function, real, false);
    if (!t)
        return call(real, words, count);
    put_array(t, count);
    for (size_t i = 0; i < count; i++)
        put_word(t, kinds[i], words[i]);
    entered(t, &frame, real, 0, 0, false);
    uint32_t status = call(real, words, count);
    returned(t, &frame, true);
    put_array(t, 1);
    put_uint(t, status);
    if (status)
        put_stack_note(t);
    leave(t, &frame, status);
    return status;
}
