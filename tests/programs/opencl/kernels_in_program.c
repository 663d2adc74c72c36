/* All of a program's kernels made by one call, into an array with room to spare. A recorder must
 * take only those made, and a replayer must pair them by name: each driver has its own order.
 */
#include "support.h"

static const char *source =
    "kernel void zero_all(global uint *data) { data[get_global_id(0)] = 0; }\n" STEP_SOURCE
    "kernel void add_one(global uint *data) { data[get_global_id(0)] += 1; }\n";

int main(void)
{
    Device dev = open_device();
    cl_program program = build_source(&dev, source, NULL);
    cl_kernel kernels[8];
    cl_uint count, found = 0;
    memset(kernels, 0xee, sizeof kernels);
    CHECK(clCreateKernelsInProgram(program, 0, NULL, &count));
    EXPECT(count == 3);
    CHECK(clCreateKernelsInProgram(program, COUNT(kernels), kernels, NULL));

    for (cl_uint i = 0; i < count; i++) {
        char name[32];
        CHECK(clGetKernelInfo(kernels[i], CL_KERNEL_FUNCTION_NAME, sizeof name, name, NULL));
        if (strcmp(name, "step_all") == 0) {
            check_step_kernel(&dev, kernels[i]);
            found++;
        }
        CHECK(clReleaseKernel(kernels[i]));
    }
    EXPECT(found == 1);
    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
