/* A queue on the device, made the default and passed to a kernel. A replayer must translate an
 * argument of type queue_t, and not enqueue on that queue or wait for it.
 */
#include "extended.h"

/* The driver passes the queue's size in place of the queue. */
static const char *source =
    "typedef ulong queue_t;\n"
    "kernel void measure(global ulong *out, queue_t queue) { *out = queue; }\n";

int main(void)
{
    Device dev = open_extended();
    cl_kernel kernel = build_kernel(&dev, source, "measure", "-cl-std=CL1.2 -cl-kernel-arg-info");
    cl_ulong size = 1024 + random_uint() % 1024 * 16, result;
    cl_queue_properties properties[] = {
        CL_QUEUE_PROPERTIES,
        CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT,
        CL_QUEUE_SIZE, size, 0};
    cl_command_queue queue =
        CREATE(clCreateCommandQueueWithProperties, dev.context, dev.id, properties);
    CHECK(clSetDefaultDeviceCommandQueue(dev.context, dev.id, queue));

    cl_mem out = new_buffer(&dev, sizeof result, NULL);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, queue);
    launch(&dev, kernel, 1);
    read_buffer(&dev, out, sizeof result, &result);
    EXPECT(result == size);

    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseCommandQueue(queue));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
