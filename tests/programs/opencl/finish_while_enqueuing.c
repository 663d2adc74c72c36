/* One thread calls clFinish over and over while another enqueues reads on the same queue. A
 * recorder must count as complete only the reads that were enqueued before a clFinish began.
 */
#include "support.h"
#include <stdatomic.h>

enum { READS = 100 };

static atomic_bool all_enqueued;

static void *keep_finishing(void *queue)
{
    while (!all_enqueued) {
        CHECK(clFinish(queue));
        usleep(50);
    }
    return NULL;
}

int main(void)
{
    static Block results[READS];
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block model = random_block();
    cl_mem buffer = block_buffer(&dev, model);

    pthread_t finisher = start_thread(keep_finishing, dev.queue);
    for (int i = 0; i < READS; i++) {
        step_buffer(&dev, kernel, buffer);
        CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof model, &results[i],
                                  NO_EVENTS));
        usleep(50);
    }
    all_enqueued = 1;
    join_thread(finisher);
    CHECK(clFinish(dev.queue));
    for (int i = 0; i < READS; i++)
        expect_block(&results[i], model = stepped(model));

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
