/* A GL buffer on queues that keep no order with its acquire. With an argument, the acquire waits
 * for a user event, which is set only once a later command of its queue is done. Otherwise another
 * queue overwrites the buffer as soon as it is acquired. */
#include "../extended/extended.h"

enum { BYTES = 1 << 22 };

int main(int count, char **words)
{
    (void)words;
    static char vertices[BYTES];
    Device dev = open_sharing(CL_GLX_DISPLAY_KHR);
    Device other = with_new_queue(&dev, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
    cl_GLuint name = define_gl_object(vertices, BYTES, 0, 0);
    cl_mem buffer = CREATE(clCreateFromGLBuffer, dev.context, CL_MEM_READ_WRITE, name);
    cl_event acquired, gate, later;
    if (count > 1) {
        gate = CREATE(clCreateUserEvent, dev.context);
        CHECK(clEnqueueAcquireGLObjects(other.queue, 1, &buffer, 1, &gate, &acquired));
        cl_mem unrelated = new_buffer(&dev, 1, NULL);
        CHECK(clEnqueueWriteBuffer(other.queue, unrelated, CL_FALSE, 0, 1, "x", 0, NULL, &later));
        CHECK(clWaitForEvents(1, &later));
        open_gate(gate);
    } else {
        CHECK(clEnqueueAcquireGLObjects(dev.queue, 1, &buffer, 0, NULL, &acquired));
        CHECK(clEnqueueWriteBuffer(other.queue, buffer, CL_TRUE, BYTES - 1, 1, "x", 1, &acquired, NULL));
    }
    CHECK(clWaitForEvents(1, &acquired));
    CHECK(clEnqueueReleaseGLObjects(dev.queue, 1, &buffer, 0, NULL, NULL));
    CHECK(clFinish(dev.queue));
    return 0;
}
