/* Two non-blocking reads into the same memory, then one into a part of it, before any is known to
 * be complete. A recorder must not credit an earlier read with a later one's bytes.
 */
#include "support.h"

enum { PART_AT = 100, PART = 200 * sizeof(cl_uint) };

int main(void)
{
    Device dev = open_device();
    Block first = random_block(), second = random_block(), result;
    cl_mem one = block_buffer(&dev, first), other = block_buffer(&dev, second);
    cl_event gate = CREATE(clCreateUserEvent, dev.context);

    CHECK(clEnqueueReadBuffer(dev.queue, one, CL_FALSE, 0, sizeof result, &result, 1, &gate, NULL));
    CHECK(clEnqueueReadBuffer(dev.queue, other, CL_FALSE, 0, sizeof result, &result, NO_EVENTS));
    CHECK(clEnqueueReadBuffer(dev.queue, one, CL_FALSE, 0, PART, &result.word[PART_AT], NO_EVENTS));
    open_gate(gate);
    CHECK(clFinish(dev.queue));
    memcpy(&second.word[PART_AT], &first, PART);
    expect_block(&result, second);

    CHECK(clReleaseEvent(gate));
    CHECK(clReleaseMemObject(one));
    CHECK(clReleaseMemObject(other));
    close_device(&dev);
    return 0;
}
