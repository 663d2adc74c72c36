/* A time-stepping loop whose arguments are set once. At step argv[1], or a random one after 20,000,
 * its input makes the kernel give a NaN. The host looks every 100 steps, and aborts.
 * Building the kernel with -DFIXED cures it. */
#include "common.h"

enum { N = 1024, BATCH = 100 };

static const char *SOURCE = "kernel void advance(global float *u, global const float *forcing) {\n"
                            "    int i = get_global_id(0);\n"
                            "    float f = forcing[i];\n"
                            "#ifdef FIXED\n"
                            "    f = fmax(f, 0.0f);\n"
                            "#endif\n"
                            "    u[i] = 0.5f * u[i] + sqrt(f);\n"
                            "}\n";

int main(int argc, char **argv)
{
    static float u[N], forcing[BATCH][N];
    int bad = argc > 1 ? atoi(argv[1]) : 20000 + (int)(random_uint() % 10000);
    printf("bad step %d\n", bad);
    fflush(stdout);
    Device device = open_device();
    cl_kernel advance = build_kernel(&device, SOURCE, "advance", "");
    cl_mem field = new_buffer(&device, sizeof u, u), input = new_buffer(&device, sizeof u, u);
    SET_ARG(advance, 0, field);
    SET_ARG(advance, 1, input);
    for (int step = 0; step < bad + BATCH; step++) {
        float *f = forcing[step % BATCH];
        for (int i = 0; i < N; i++)
            f[i] = rand() / (float)RAND_MAX;
        if (step == bad)
            f[37] = -1;
        CHECK(clEnqueueWriteBuffer(device.queue, input, CL_FALSE, 0, sizeof u, f, 0, NULL, NULL));
        launch(&device, advance, N);
        if (step % BATCH < BATCH - 1)
            continue;
        read_buffer(&device, field, sizeof u, u);
        if (u[37] != u[37])
            abort();
    }
    close_device(&device);
}
