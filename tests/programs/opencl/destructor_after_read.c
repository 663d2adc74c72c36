/* A context's destructor is the program's only sign that its reads are done. A recorder must let go
 * of their events with no further call to prompt it.
 */
#include "support.h"

static sem_t called;

static void CL_CALLBACK on_context_gone(cl_context context, void *unused)
{
    (void)context, (void)unused;
    sem_post(&called);
}

int main(void)
{
    EXPECT(sem_init(&called, 0, 0) == 0);
    Device dev = open_device();
    require_version(&dev, 300);
    Block input = random_block(), early, late;
    cl_mem buffer = block_buffer(&dev, input);
    CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof early, &early, NO_EVENTS));
    CHECK(clSetContextDestructorCallback(dev.context, on_context_gone, NULL));
    CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof late, &late, NO_EVENTS));

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseCommandQueue(dev.queue));
    CHECK(clReleaseContext(dev.context));
    await_post(&called);
    expect_block(&early, input);
    expect_block(&late, input);
    return 0;
}
