/* target_blocks COUNT KIND...: see blocks.h. The other kinds are `allocations`, `maps` and `structs`
 * (maps with an attached pointer). */
#include <omp.h>

#include "blocks.h"

static float *blocks[MOST_BLOCKS], values[ITEMS];
static struct Holder {
    float *values;
} *holders[MOST_BLOCKS];
static int device, host;

static void make(int block)
{
    float *memory = blocks[owner_of(block)];
    if (is(block, "allocations")) {
        memory = omp_target_alloc(sizeof values, device);
        omp_target_memcpy(memory, values, sizeof values, 0, 0, device, host);
    } else if (is(block, "structs")) {
        struct Holder *holder = holders[block] = malloc(sizeof *holder);
        memory = holder->values = calloc(ITEMS, sizeof *memory);
#pragma omp target enter data map(to : holder[:1], holder->values[:ITEMS])
    } else if (!memory) {
        memory = calloc(ITEMS, sizeof *memory);
        memory[0] = block;
#pragma omp target enter data map(to : memory[:ITEMS])
    }
    blocks[block] = memory;
}

static void compute(int block, float step)
{
    float *memory = blocks[block];
    struct Holder *holder = holders[block];
    if (is(block, "allocations")) {
#pragma omp target is_device_ptr(memory)
        memory[0] = __builtin_elementwise_sqrt(memory[0] + step);
    } else if (holder) {
#pragma omp target
        holder->values[0] = __builtin_elementwise_sqrt(holder->values[0] + step);
    } else {
#pragma omp target map(tofrom : memory[:ITEMS])
        memory[0] = __builtin_elementwise_sqrt(memory[0] + step);
    }
}

static void fetch(int block)
{
    float *memory = blocks[block];
    if (is(block, "allocations")) {
        omp_target_memcpy(values, memory, sizeof values, 0, 0, host, device);
    } else {
#pragma omp target update from(memory[:ITEMS])
    }
}

static void print_name(int block) { printf("%p\n", blocks[block]); }

static void destroy(int block)
{
    float *memory = blocks[block];
    struct Holder *holder = holders[block];
    if (is(block, "allocations")) {
        omp_target_free(memory, device);
    } else if (holder) {
#pragma omp target exit data map(release : holder->values[:ITEMS], holder[:1])
    } else if (owner_of(block) == block) {
#pragma omp target exit data map(release : memory[:ITEMS])
    }
}

int main(int argc, char **argv)
{
    device = omp_get_default_device();
    host = omp_get_initial_device();
    return run_blocks(argc - 1, argv + 1);
}
