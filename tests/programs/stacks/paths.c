/* Takes each path through a tree of calls twice. A transfer's size is 1 and then the path's bits.
 * All paths have one depth in bytes, though their frames differ. */
#include "support.h"

enum { LEVELS = 4 };

static Device dev;
static cl_mem buffer;
static Block block;

static void descend(size_t path, int level, size_t spare);

static __attribute__((noipa)) void keep(void *memory) { (void)memory; }

#define BRANCH(name, bytes)                                                       \
    static __attribute__((noipa)) void name(size_t path, int level, size_t spare) \
    {                                                                             \
        char array[bytes + (path >> 20)];                                         \
        keep(array);                                                              \
        descend(path, level + 1, spare - bytes);                                  \
        keep(array);                                                              \
    }

BRANCH(zero, 64)
BRANCH(one, 128)

static __attribute__((noipa)) void descend(size_t path, int level, size_t spare)
{
    char rest[level == LEVELS ? spare : 16];
    keep(rest);
    if (level == LEVELS)
        CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, path, &block, NO_EVENTS));
    else
        (path >> level & 1 ? one : zero)(path, level, spare);
    keep(rest);
}

int main(void)
{
    dev = open_device();
    buffer = CREATE(clCreateBuffer, dev.context, 0, sizeof block, NULL);
    for (volatile int turn = 0; turn < 2 << LEVELS; turn++)
        descend(1 << LEVELS | turn % (1 << LEVELS), 0, 1024);
    return 0;
}
