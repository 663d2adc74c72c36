/* An out-of-order queue on which a read overtakes a launch that is held back. A recorder
 * must not infer that earlier commands have completed, and a replayer must not wait for them.
 */
#include "support.h"

int main(void)
{
    Device plain = open_device();
    Device dev = with_new_queue(&plain, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block(), other = random_block(), early = {0}, ahead, late;
    cl_mem held = block_buffer(&dev, input), free_running = block_buffer(&dev, other);
    cl_event gate = CREATE(clCreateUserEvent, dev.context), launched, overtook;

    SET_ARG(kernel, 0, held);
    launch_after(dev.queue, kernel, gate, &launched);
    CHECK(clEnqueueReadBuffer(dev.queue, held, CL_FALSE, 0, sizeof early, &early, 1, &launched,
                              NULL));
    /* Not a blocking read: on PoCL 3.1 that waits for the whole queue. */
    CHECK(clEnqueueReadBuffer(dev.queue, free_running, CL_FALSE, 0, sizeof ahead, &ahead, 0, NULL,
                              &overtook));
    CHECK(clWaitForEvents(1, &overtook));
    expect_block(&ahead, other);
    open_gate(gate);

    CHECK(clEnqueueBarrierWithWaitList(dev.queue, NO_EVENTS));
    launch(&dev, kernel, WORDS);
    CHECK(clEnqueueBarrierWithWaitList(dev.queue, NO_EVENTS));
    read_buffer(&dev, held, sizeof late, &late);
    expect_block(&early, stepped(input));
    expect_block(&late, stepped(stepped(input)));

    release_events(3, (cl_event[]){gate, launched, overtook});
    CHECK(clReleaseMemObject(held));
    CHECK(clReleaseMemObject(free_running));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseCommandQueue(dev.queue));
    close_device(&plain);
    return 0;
}
