/* A launch that never runs, because the user event that it waits for ends in an error. */
#include "support.h"

int main(void)
{
    Device dev = open_device(), other = with_new_queue(&dev, 0);
    cl_kernel kernel = step_kernel(&dev);
    Block input = random_block();
    cl_mem buffer = block_buffer(&dev, input);
    SET_ARG(kernel, 0, buffer);

    cl_event gate = CREATE(clCreateUserEvent, dev.context), launched;
    launch_after(other.queue, kernel, gate, &launched);
    CHECK(clSetUserEventStatus(gate, -1));
    EXPECT_STATUS(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST, clWaitForEvents(1, &launched));
    expect_buffer(&dev, buffer, input);
    return 0;
}
