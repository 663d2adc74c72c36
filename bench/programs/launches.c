/* launches PLATFORM LAUNCHES ARGUMENTS: sets an argument ARGUMENTS times before each launch of a
 * tiny kernel. Prints the seconds from the first launch until the last has finished. */
#include "bench.h"

enum { ITEMS = 64, LAUNCHES_PER_WAIT = 1000 };

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    Device dev = open_platform(argv[1]);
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
        launch(&dev, kernel, ITEMS);
        expected += step;
        if (i % LAUNCHES_PER_WAIT == 0 || i == launches)
            CHECK(clFinish(dev.queue));
    }
    printf("%.9f\n", seconds_now() - start);

    read_buffer(&dev, buffer, sizeof sums, sums);
    EXPECT((cl_uint)sums[0] == expected);
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
}
