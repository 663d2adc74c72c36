/* Fresh memory is often zero in both runs, which would let a wrong replayer pass. */
#ifndef SAMPLE_LEFTOVERS_H
#define SAMPLE_LEFTOVERS_H

#include "../support.h"
#include <malloc.h>

/* A buffer that nothing has written. On a CPU device, it holds a byte that varies between runs. */
static inline cl_mem buffer_with_leftovers(Device *dev)
{
    mallopt(M_PERTURB, 1 + random_uint() % 40); /* never a replay's own filling */
    return new_buffer(dev, sizeof(Block), NULL);
}

#endif
