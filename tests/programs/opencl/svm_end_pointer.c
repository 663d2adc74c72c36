/* A kernel that is given only the end of its array, which is one past the allocation. A recorder
 * must not take that for a plain host pointer, and a replayer must translate it.
 */
#include "support.h"

static const char source[] =
    "kernel void step_back(global uint *end) {\n"
    "    global uint *word = end - 1 - get_global_id(0);\n"
    "    *word = *word * 5 + 3;\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_FINE_GRAIN_BUFFER);
    cl_kernel kernel = build_kernel(&dev, source, "step_back", NULL);
    Block *shared = new_svm(&dev, CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof *shared);
    Block input = *shared = random_block();
    CHECK(clSetKernelArgSVMPointer(kernel, 0, shared + 1));
    launch(&dev, kernel, WORDS);
    CHECK(clFinish(dev.queue));
    expect_block(shared, stepped(input));

    clSVMFree(dev.context, shared);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
