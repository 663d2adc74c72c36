/* Calls that later versions deprecate, and both ways to unload the compiler. A recorder must hook
 * them like any other, and see the event that clEnqueueMarker yields.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    CHECK(clUnloadCompiler());
    CHECK(clUnloadPlatformCompiler(dev.platform));
    cl_kernel kernel = step_kernel(&dev);
    Block model = random_block(), result;
    cl_mem buffer = block_buffer(&dev, model);
    cl_event marker;

    SET_ARG(kernel, 0, buffer);
    CHECK(clEnqueueTask(dev.queue, kernel, NO_EVENTS));
    CHECK(clEnqueueBarrier(dev.queue));
    CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof result, &result, NO_EVENTS));
    CHECK(clEnqueueMarker(dev.queue, &marker));
    CHECK(clWaitForEvents(1, &marker));
    model.word[0] = stepped(model).word[0];
    expect_block(&result, model);

    CHECK(clReleaseEvent(marker));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
