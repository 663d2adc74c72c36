/* Runs the kernel `k(in, out, float alpha, int which)` and reads `out`. The first two arguments are
 * its source and `which`. `in` holds the floats 1 to 1024. Further arguments change the program:
 *
 *   loop        launch four times
 *   refill      the host sets in[0] to 50 before the third launch
 *   ping_pong   launch three times, and swap the buffers, though `in` was made CL_MEM_READ_ONLY
 *   residue     `out` is write-only host memory that holds a secret, and has a tail that is not used
 *   garbage     `out` is not written, but holds NaNs on a CPU device
 *   nan         alpha is a NaN
 *   pool=A,B    two processes do the tasks named by the digits A and B; each task has other inputs
 *   -D...       build options
 */
#include "common.h"
#include <malloc.h>
#include <math.h>
#include <sys/wait.h>

enum { N = 1024, SIZE = N * sizeof(float), TAIL = 256 };

static char **words;

static const char *option(const char *start)
{
    for (char **word = words + 3; *word; word++)
        if (!strncmp(*word, start, strlen(start)))
            return *word;
    return NULL;
}

static cl_mem new_output(Device *dev)
{
    static char heap[SIZE + TAIL];
    if (option("garbage"))
        mallopt(M_PERTURB, 0x100); /* new blocks become all ones */
    if (!option("residue"))
        return new_buffer(dev, SIZE, NULL);
    for (size_t i = 0; i < sizeof heap; i++)
        heap[i] = "HEAPSECRET"[i % 10];
    cl_mem_flags flags = CL_MEM_WRITE_ONLY | CL_MEM_USE_HOST_PTR;
    return CREATE(clCreateBuffer, dev->context, flags, sizeof heap, heap);
}

static void run(int task)
{
    float data[N], alpha = option("nan") ? NAN : 0;
    for (int i = 0; i < N; i++)
        data[i] = 1 + i + 100 * task;
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, words[1], "k", option("-D"));
    cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
    cl_mem buffers[] = {CREATE(clCreateBuffer, dev.context, flags, SIZE, data), new_output(&dev)};
    int which = atoi(words[2]);
    SET_ARG(kernel, 3, which);
    int launches = option("loop") ? 4 : option("ping_pong") ? 3 : 1;
    for (int i = 0; i < launches; i++) {
        int in = option("ping_pong") ? i % 2 : 0;
        if (option("refill") && i == 2)
            CHECK(clEnqueueWriteBuffer(dev.queue, buffers[in], CL_TRUE, 0, sizeof(float),
                                       &(float){50}, 0, NULL, NULL));
        SET_ARG(kernel, 0, buffers[in]);
        SET_ARG(kernel, 1, buffers[!in]);
        SET_ARG(kernel, 2, alpha);
        launch(&dev, kernel, N);
    }
    read_buffer(&dev, buffers[1], SIZE, data);
    close_device(&dev);
}

int main(int argc, char **argv)
{
    EXPECT(argc > 2);
    words = argv;
    if (!option("pool=")) {
        run(0);
        return 0;
    }
    const char *task = strchr(option("pool="), '=');
    for (; task; task = strchr(task + 1, ',')) {
        if (fork() == 0) {
            while (*++task && *task != ',')
                run(*task - '0');
            return 0;
        }
        wait(NULL);
    }
    return 0;
}
