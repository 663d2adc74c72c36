/* The loop of the programs that keep many blocks of memory alive, with a launch for each. Their last
 * arguments are COUNT KIND..., and the blocks take turns at the kinds. The kind `launches` makes
 * nothing new, and reads nothing back. Each program prints the name of the last launch's memory. */
#pragma once
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ITEMS = 16, MOST_BLOCKS = 1 << 20 };

static void make(int block);
/* Launches `value = sqrt(value + step)` on a block. */
static void compute(int block, float step);
static void fetch(int block);
static void print_name(int block);
static void destroy(int block);

static char **kinds;
static int kind_count;

static inline int is(int block, const char *kind) { return !strcmp(kinds[block % kind_count], kind); }

/* The block whose memory it uses. */
static inline int owner_of(int block)
{
    int shares = is(block, "launches") || is(block, "reads") || is(block, "queues");
    return shares ? block % kind_count : block;
}

static inline int run_blocks(int argc, char **argv)
{
    int count = argc > 1 ? atoi(argv[0]) : 0;
    if (count < 1 || count > MOST_BLOCKS)
        return 2;
    kinds = argv + 1;
    kind_count = argc - 1;
    /* The last launch makes a NaN, for the tools that look for one. */
    for (int block = 0; block < count; block++) {
        int is_last = block + 1 == count;
        make(block);
        compute(block, is_last ? -1e9 : block + 1);
        if (is_last || !is(block, "launches"))
            fetch(block);
    }
    print_name(count - 1);
    fflush(stdout);
    /* Until the standard input ends, so that an attach finds the blocks in use. */
    for (int block = 0; !poll(&(struct pollfd){.events = POLLIN}, 1, 0); block = (block + 1) % count) {
        compute(block, 1);
        fetch(block);
    }
    for (int block = 0; block < count; block++)
        destroy(block);
    return 0;
}
