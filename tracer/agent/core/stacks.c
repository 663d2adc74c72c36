/* Numbers the host's call stacks.
 *
 * Each call looks the hash of its stack up. Only a new stack is sent to the recorder, which adds
 * names and lines: see recorder/stacks.py. */
#include "agent.h"
#include "python.h"
#include "unwind.h"
#include "word_map.h"

#include <errno.h>

static WordMap numbers;

/* Words that each end in a NUL: the stack's number, and four for each frame. */
static void write_stack(Thread *t, FILE *out, uint32_t number, Registers r, PythonCursor python)
{
    fprintf(out, "%u%c", number, 0);
    unsigned python_budget = MOST_STACK_FRAMES;
    bool has_caller = true;
    for (unsigned depth = 0; has_caller && depth < MOST_STACK_FRAMES; depth++) {
        uintptr_t call = r.pc - 1;
        const ReturnSite *site = find_return_site(r.pc);
        const Module *module = site->module;
        StackWord words[MOST_WORDS_OF_A_FRAME], *end = words;
        has_caller = leave_frame(t, site->rule, &r, &end);
        write_python_frames(out, &python, r.sp, &python_budget);
        if (module && !module->is_agent)
            fprintf(out, "native%c%.*s%c%s%c%lx%c", 0, LONGEST_STACK_TEXT, module->path, 0,
                    module->build_id, 0, call - module->bias, 0);
    }
    write_python_frames(out, &python, UINTPTR_MAX, &python_budget);
}

static __attribute__((noinline)) uint32_t add_stack(Thread *t, uint64_t hash, Registers r, PythonCursor python)
{
    if (LOAD(t->session->stacks) >= MOST_STACKS)
        return 0;
    int error = errno;
    uint32_t number = NEXT(t->session->stacks);
    char *message;
    size_t size;
    FILE *out = open_memstream(&message, &size);
    if (out)
        write_stack(t, out, number, r, python);
    if (out && fclose(out) == 0) {
        put_bulk(t, &(BlobHeader){t->control.heads_written, STACK_MESSAGE, size}, sizeof(BlobHeader));
        put_bulk(t, message, size);
        free(message);
        ring_doorbell(t->session); /* so that it opens the files while they exist */
    }
    lock_state();
    put_word(&numbers, hash, number);
    unlock_state();
    if (number == MOST_STACKS) {
        begin_fact(t, "warning", 1);
        key_text(t, "text", "the program has too many different stacks, so later new ones are left out");
    }
    errno = error;
    return number;
}

__attribute__((noinline)) uint32_t number_stack(Thread *t)
{
    Registers r = CALLERS_REGISTERS();
    PythonCursor python = innermost_python_frame(t);
    uint64_t hash = mix_word(hash_native_frames(t, r), (uintptr_t)t->session);
    hash = (python.frame ? hash_python_frames(python, hash) : hash) ?: 1;
    return find_word(&numbers, hash) ?: add_stack(t, hash, r, python);
}

__attribute__((noinline)) char *describe_stack(Thread *t)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        abort();
    write_stack(t, out, 0, CALLERS_REGISTERS(), innermost_python_frame(t));
    fclose(out);
    for (size_t i = 0; i < size; i++)
        text[i] = text[i] ?: '\n';
    return text;
}

void put_stack_note(Thread *t)
{
    uint32_t number = take_stack(t);
    if (number) {
        begin_note(t, "stack", 1);
        key_uint(t, "number", number);
    }
}
