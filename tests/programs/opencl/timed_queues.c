/* A queue without profiling says so, and its events have no times, whatever a tracer has done to
 * it. A queue with profiling has them: the program prints when each launch there began and ended.
 */
#include "support.h"

static const char *source =
    "kernel void spin(global uint *data, uint rounds) {\n"
    "    uint value = data[get_global_id(0)];\n"
    "    for (uint i = 0; i < rounds; i++)\n"
    "        value = value * 5 + (value >> 7);\n"
    "    data[get_global_id(0)] = value;\n"
    "}\n";

static void expect_no_profiling(cl_command_queue queue, cl_kernel kernel)
{
    EXPECT(QUERY(cl_command_queue_properties, clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES)
           == 0);
    cl_event done;
    launch_after(queue, kernel, NULL, &done);
    CHECK(clWaitForEvents(1, &done));
    cl_ulong time = 7;
    EXPECT_STATUS(CL_PROFILING_INFO_NOT_AVAILABLE,
                  clGetEventProfilingInfo(done, CL_PROFILING_COMMAND_END, sizeof time, &time, NULL));
    EXPECT(time == 7);
    CHECK(clReleaseEvent(done));
}

static void expect_listed(Device *dev, cl_kernel kernel, const cl_queue_properties *list, size_t size)
{
    cl_command_queue queue = CREATE(clCreateCommandQueueWithProperties, dev->context, dev->id, list);
    cl_queue_properties answer[3];
    size_t answered;
    CHECK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, size, size ? answer : NULL,
                                &answered));
    EXPECT(answered == size && (!size || memcmp(answer, list, size) == 0));
    expect_no_profiling(queue, kernel);
    CHECK(clReleaseCommandQueue(queue));
}

int main(void)
{
    Device dev = open_device();
    require_version(&dev, 300);
    cl_kernel kernel = build_kernel(&dev, source, "spin", NULL);
    cl_mem buffer = block_buffer(&dev, random_block());
    cl_uint rounds = 1;
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, rounds);

    expect_no_profiling(dev.queue, kernel);
    expect_listed(&dev, kernel, NULL, 0);
    cl_queue_properties plain[] = {CL_QUEUE_PROPERTIES, 0, 0};
    expect_listed(&dev, kernel, plain, sizeof plain);

    /* No launch can run before the last is enqueued, so a tracer that waits for one hangs. */
    Device profiled = with_new_queue(&dev, CL_QUEUE_PROFILING_ENABLE);
    cl_event gate = CREATE(clCreateUserEvent, dev.context), done[8];
    for (size_t i = 0; i < COUNT(done); i++) {
        rounds = 200 << i;
        SET_ARG(kernel, 1, rounds);
        launch_after(profiled.queue, kernel, gate, &done[i]);
    }
    open_gate(gate);
    CHECK(clFinish(profiled.queue));
    for (size_t i = 0; i < COUNT(done); i++)
        printf("%lu %lu\n",
               QUERY(cl_ulong, clGetEventProfilingInfo, done[i], CL_PROFILING_COMMAND_START),
               QUERY(cl_ulong, clGetEventProfilingInfo, done[i], CL_PROFILING_COMMAND_END));

    cl_uint result;
    read_buffer(&dev, buffer, sizeof result, &result);

    release_events(COUNT(done), done);
    release_events(1, &gate);
    CHECK(clReleaseCommandQueue(profiled.queue));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
