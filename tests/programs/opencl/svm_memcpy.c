/* clEnqueueSVMMemcpy in all four directions, with pointers into the middle of allocations. Only
 * the addresses tell a recorder whether a copy is an upload, a read-back, both or neither.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    cl_kernel kernel = step_kernel(&dev);
    const size_t size = sizeof(Block);
    Block *first = new_svm(&dev, 0, 2 * size), *second = new_svm(&dev, 0, 3 * size);

    for (cl_bool blocking = CL_FALSE; blocking <= CL_TRUE; blocking++) {
        Block input = random_block(), result, copy;
        CHECK(clEnqueueSVMMemcpy(dev.queue, blocking, first + 1, &input, size, NO_EVENTS));
        CHECK(clEnqueueSVMMemcpy(dev.queue, blocking, second + 2, first + 1, size, NO_EVENTS));
        CHECK(clSetKernelArgSVMPointer(kernel, 0, second + 2));
        launch(&dev, kernel, WORDS);
        CHECK(clEnqueueSVMMemcpy(dev.queue, blocking, &result, second + 2, size, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        CHECK(clEnqueueSVMMemcpy(dev.queue, blocking, &copy, &result, size, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        expect_block(&copy, stepped(input));
    }
    clSVMFree(dev.context, first);
    clSVMFree(dev.context, second);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
