/* Shared memory freed by the queue: once by the driver, once by a callback that calls clSVMFree.
 * A recorder must stop looking at it, and a replayer must free it exactly once.
 */
#include "support.h"

static sem_t freed;

static void CL_CALLBACK free_all(cl_command_queue queue, cl_uint count, void **pointers,
                                 void *context)
{
    (void)queue;
    for (cl_uint i = 0; i < count; i++)
        clSVMFree(context, pointers[i]);
    sem_post(&freed);
}

int main(void)
{
    Device dev = open_device();
    require_svm(&dev, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    EXPECT(sem_init(&freed, 0, 0) == 0);

    for (int by_callback = 0; by_callback < 2; by_callback++) {
        Block input = random_block(), result;
        void *memory[2] = {new_svm(&dev, 0, sizeof input), new_svm(&dev, 0, sizeof input)};
        CHECK(clEnqueueSVMMemcpy(dev.queue, CL_FALSE, memory[1], &input, sizeof input, NO_EVENTS));
        CHECK(clEnqueueSVMMemcpy(dev.queue, CL_FALSE, &result, memory[1], sizeof input, NO_EVENTS));
        CHECK(clEnqueueSVMFree(dev.queue, 2, memory, by_callback ? free_all : NULL,
                               by_callback ? dev.context : NULL, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        expect_block(&result, input);
    }
    await_post(&freed);
    close_device(&dev);
    return 0;
}
