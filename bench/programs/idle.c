/* idle PLATFORM CALLS. For each "t" of its input it prints the nanoseconds of a query and of
 * clSetKernelArg. After a "w" it makes calls until the next byte, and prints the longest pause. */
#include "bench.h"

#include <poll.h>

enum { BURST = 5000 };

#define BEST_OF(calls, call)                                                   \
    ({                                                                         \
        double best = 1e9;                                                     \
        for (int repeat = 0; repeat <= calls / BURST; repeat++) {              \
            double start = seconds_now();                                      \
            for (int i = 0; i < BURST; i++)                                    \
                call;                                                          \
            double taken = (seconds_now() - start) / BURST * 1e9;              \
            best = taken < best ? taken : best;                                \
        }                                                                      \
        best;                                                                  \
    })

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    Device dev = open_platform(argv[1]);
    long calls = atol(argv[2]);
    cl_kernel kernel = build_adder(&dev);
    cl_uint count;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char order; read(0, &order, 1) == 1;) {
        if (order == 't')
            printf("%f %f\n",
                   BEST_OF(calls, clGetKernelInfo(kernel, CL_KERNEL_NUM_ARGS, sizeof count, &count, NULL)),
                   BEST_OF(calls, SET_ARG(kernel, 1, i)));
        if (order != 'w')
            continue;
        double longest = 0;
        for (double last = seconds_now(), now; !poll(&(struct pollfd){0, POLLIN, 0}, 1, 1); last = now) {
            SET_ARG(kernel, 1, count);
            now = seconds_now();
            longest = now - last > longest ? now - last : longest;
        }
        printf("%f\n", longest);
    }
}
