/* launches PLATFORM LAUNCHES ARGUMENTS [profile]: sets an argument ARGUMENTS times before each launch
 * of a tiny kernel. Prints the seconds from the first launch until the last has finished.
 * With `profile`, it does the least that gives each launch's start and end. */
#include "bench.h"

enum { ITEMS = 64, LAUNCHES_PER_WAIT = 1000 };

static void read_times(cl_event event)
{
    cl_ulong start, end;
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, sizeof start, &start, NULL));
    CHECK(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL));
    CHECK(clReleaseEvent(event));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 4 || argc == 5);
    Device dev = open_platform(argv[1]);
    int profiles = argc == 5, events_due = 0;
    cl_event events[LAUNCHES_PER_WAIT];
    if (profiles) {
        CHECK(clReleaseCommandQueue(dev.queue));
        dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, CL_QUEUE_PROFILING_ENABLE);
    }
    int launches = atoi(argv[2]), arguments = atoi(argv[3]);
    cl_int sums[ITEMS] = {0}, step = 0;
    cl_uint expected = 0;
    cl_mem buffer = new_buffer(&dev, sizeof sums, sums);
    cl_kernel kernel = build_adder(&dev);
    SET_ARG(kernel, 0, buffer);
    SET_ARG(kernel, 1, step);
    launch(&dev, kernel, ITEMS); /* some drivers compile now */
    CHECK(clFinish(dev.queue));

    double start = seconds_now();
    for (int i = 1; i <= launches; i++) {
        for (int j = 0; j < arguments; j++) {
            step++;
            SET_ARG(kernel, 1, step);
        }
        cl_event *event = profiles ? &events[events_due++] : NULL;
        CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &(size_t){ITEMS}, NULL, 0, NULL, event));
        expected += step;
        if (i % LAUNCHES_PER_WAIT == 0 || i == launches) {
            CHECK(clFinish(dev.queue));
            while (events_due)
                read_times(events[--events_due]);
        }
    }
    printf("%.9f\n", seconds_now() - start);

    read_buffer(&dev, buffer, sizeof sums, sums);
    EXPECT((cl_uint)sums[0] == expected);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
}
