/* Fine-grained shared memory, which the host reads and writes with no call at all. A recorder must
 * take it before each launch, and again as a result when the launch is known to be complete.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_FINE_GRAIN_BUFFER);
    cl_kernel kernel = step_kernel(&dev);
    Block *shared = new_svm(&dev, CL_MEM_SVM_FINE_GRAIN_BUFFER, sizeof *shared);
    CHECK(clSetKernelArgSVMPointer(kernel, 0, shared));

    Block model = *shared = random_block();
    for (int round = 0; round < 3; round++) {
        launch(&dev, kernel, WORDS);
        CHECK(clFinish(dev.queue));
        model = stepped(model);
        expect_block(shared, model);
        shared->word[round * 100] = model.word[round * 100] = random_uint();
    }
    Block result;
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, &result, shared, sizeof result, NO_EVENTS));
    expect_block(&result, model);

    clSVMFree(dev.context, shared);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
