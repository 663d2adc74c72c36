/* Destructors of a buffer and of a context, which make calls of their own. The buffer's also takes
 * its host memory away. A recorder must not hold a reference that keeps either from running.
 */
#include "support.h"

static Device lasting;
static Block input;
static cl_mem made;
static sem_t called;

static void CL_CALLBACK on_error(const char *text, const void *details, size_t size, void *unused)
{
    (void)details, (void)size, (void)unused;
    fprintf(stderr, "%s\n", text);
}

static void CL_CALLBACK on_buffer_gone(cl_mem buffer, void *host)
{
    (void)buffer;
    revoke_pages(host, sizeof(Block));
    made = block_buffer(&lasting, input);
    sem_post(&called);
}

static void CL_CALLBACK on_context_gone(cl_context context, void *unused)
{
    (void)context, (void)unused;
    EXPECT(QUERY(size_t, clGetMemObjectInfo, made, CL_MEM_SIZE) == sizeof input);
    sem_post(&called);
}

int main(void)
{
    EXPECT(sem_init(&called, 0, 0) == 0);
    Device dev = lasting = open_device();
    require_version(&dev, 300);
    dev.context = CREATE(clCreateContext, NULL, 1, &dev.id, on_error, &dev);
    dev.queue = CREATE(clCreateCommandQueue, dev.context, dev.id, 0);
    CHECK(clSetContextDestructorCallback(dev.context, on_context_gone, NULL));

    Block *host = new_pages(sizeof *host, PROT_READ | PROT_WRITE), result;
    input = *host = random_block();
    cl_mem buffer = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, sizeof *host, host);
    CHECK(clSetMemObjectDestructorCallback(buffer, on_buffer_gone, host));
    CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof result, &result, NO_EVENTS));
    CHECK(clReleaseMemObject(buffer));
    CHECK(clFinish(dev.queue));
    await_post(&called);
    expect_block(&result, input);
    close_device(&dev);
    await_post(&called);

    expect_buffer(&lasting, made, input);
    CHECK(clReleaseMemObject(made));
    close_device(&lasting);
    return 0;
}
