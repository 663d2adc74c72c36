/* Uses each of many queues once, with a launch and a free of shared memory. Then it prints whether a
 * long command on the first queue had ended when a launch on the last one was made. */
#include "common.h"

enum { QUEUES = 40, LARGE_BYTES = 64 << 20 };

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, "kernel void count(global int *n) { ++*n; }", "count", NULL);
    cl_int count = 0, status;
    cl_mem counter = new_buffer(&dev, sizeof count, &count), large = new_buffer(&dev, LARGE_BYTES, NULL);
    cl_command_queue first = dev.queue;
    SET_ARG(kernel, 0, counter);
    for (int i = 0; i < QUEUES; i++) {
        dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);
        launch(&dev, kernel, 1);
        read_buffer(&dev, counter, sizeof count, &count);
        clSVMFree(dev.context, clSVMAlloc(dev.context, CL_MEM_READ_WRITE, 1, 0));
    }
    EXPECT(count == QUEUES);

    cl_event filled;
    CHECK(clEnqueueFillBuffer(first, large, &count, sizeof count, 0, LARGE_BYTES, 0, NULL, &filled));
    launch(&dev, kernel, 1);
    CHECK(clGetEventInfo(filled, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    puts(status == CL_COMPLETE ? "ended" : "running");
    CHECK(clFinish(first));
    read_buffer(&dev, counter, sizeof count, &count);
}
