/* Coarse shared memory that holds a pointer to more. */
#include "support.h"
#include "../../rounds.h"

static const char source[] =
    "kernel void follow(global ulong *link) {\n"
    "    global uint *data = (global uint *)*link;\n"
    "    data[get_global_id(0)] = data[get_global_id(0)] * 5 + 3;\n"
    "}\n";

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    cl_kernel kernel = build_kernel(&dev, source, "follow", NULL);
    Block block = random_block(), seen, *data = new_svm(&dev, 0, sizeof block);
    void *link = new_svm(&dev, 0, sizeof data);
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, data, &block, sizeof block, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, link, &data, sizeof data, NO_EVENTS));
    CHECK(clSetKernelExecInfo(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, sizeof data, &data));
    do {
        CHECK(clSetKernelArgSVMPointer(kernel, 0, link));
        launch(&dev, kernel, WORDS);
        CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, &seen, data, sizeof seen, NO_EVENTS));
        expect_block(&seen, block = stepped(block));
    } while (next_round());
    return 0;
}
