/* Hashes the native stack, mostly without walking it.
 *
 * In a walk, each frame waits for the rule of the one before. But a walk depends only on where it
 * starts and on the words that it reads, so it is enough to compare those with an earlier walk's.
 * Walks form a radix tree: the first word that differs leads to the branch that has the rest. */
#include "agent.h"
#include "unwind.h"
#include "word_map.h"

enum { MOST_BYTES = 16 << 20 }; /* beyond this, new stacks are walked each time */

typedef struct {
    uint64_t hash;
    size_t count;
    StackWord words[];
} Branch;

static WordMap branches;
static size_t bytes_kept;

static void add_branch(uint64_t key, uint64_t hash, const StackWord *words, size_t count)
{
    size_t size = sizeof(Branch) + count * sizeof *words;
    Branch *branch = allocate(size);
    *branch = (Branch){hash, count};
    memcpy(branch->words, words, count * sizeof *words);
    lock_state();
    STORE(bytes_kept, bytes_kept + size + 4 * sizeof *branches.table->slots);
    put_word(&branches, key, (uintptr_t)branch);
    unlock_state();
}

/* The branches before `key` hold the first `shared` words. */
static __attribute__((noinline)) uint64_t walk(Thread *t, Registers r, uint64_t hash, uint64_t key, size_t shared)
{
    StackWord words[MOST_STACK_FRAMES * MOST_WORDS_OF_A_FRAME + 1], *end = words;
    *end++ = pc_word(r);
    for (unsigned depth = 0; depth < MOST_STACK_FRAMES; depth++) {
        hash = mix_word(hash, r.pc);
        if (!leave_frame(t, find_return_site(r.pc)->rule, &r, &end))
            break;
    }
    if (LOAD(bytes_kept) < MOST_BYTES && words + shared <= end)
        add_branch(key, hash, words + shared, end - words - shared);
    return hash;
}

uint64_t hash_native_frames(Thread *t, Registers r)
{
    uint64_t generation = LOAD(code_generation), key = mix_word(mix_word(0, r.sp), generation) | 1;
    size_t shared = 0;
    for (const Branch *branch; (branch = (const Branch *)find_word(&branches, key));) {
        size_t same = 0;
        uintptr_t value = 0;
        while (same < branch->count
               && (value = read_word(t, branch->words[same].address).value) == branch->words[same].value)
            same++;
        if (same == branch->count)
            return branch->hash;
        shared += same;
        key = mix_word(mix_word(key, shared), value) | 1;
    }
    return walk(t, r, mix_word(generation, 1), key, shared);
}
