/* Two queues fill a half each of a fresh buffer, and the first has a slow kernel to finish. What a
 * replayer does to the buffer before its first use must not land on the second queue's half.
 */
#include "support.h"

static const char *SOURCE = "kernel void slow(global uint *x) {"
                            "  for (int i = 0; i < 30000000; i++) *x = *x * 3 + (*x >> 7); }";

int main(void)
{
    Device dev = open_device(), other = with_new_queue(&dev, 0);
    Block halves[2], found[2];
    fill_random(halves, sizeof halves);
    cl_mem seed = new_buffer(&dev, sizeof(cl_uint), halves);
    cl_mem fresh = new_buffer(&dev, sizeof halves, NULL);
    cl_kernel slow = build_kernel(&dev, SOURCE, "slow", NULL);
    SET_ARG(slow, 0, seed);
    launch(&dev, slow, 1);
    size_t half = sizeof(Block);
    CHECK(clEnqueueWriteBuffer(dev.queue, fresh, CL_FALSE, 0, half, &halves[0], NO_EVENTS));
    CHECK(clEnqueueWriteBuffer(other.queue, fresh, CL_TRUE, half, half, &halves[1], NO_EVENTS));
    read_buffer(&dev, fresh, sizeof found, found);
    EXPECT(!memcmp(found, halves, sizeof found));
    read_buffer(&dev, seed, sizeof(cl_uint), found);

    CHECK(clReleaseKernel(slow));
    CHECK(clReleaseMemObject(seed));
    CHECK(clReleaseMemObject(fresh));
    CHECK(clReleaseCommandQueue(other.queue));
    close_device(&dev);
    return 0;
}
