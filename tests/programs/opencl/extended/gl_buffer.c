/* A GL buffer that GL changes between frames. A recorder must take its contents at each acquire,
 * before the kernel behind it runs, and a replayer must stand in for the buffer and the fence.
 */
#include "extended.h"

int main(void)
{
    Device dev = open_sharing(CL_GLX_DISPLAY_KHR);
    cl_kernel kernel = step_kernel(&dev);
    Block vertices;
    cl_GLuint name = define_gl_object(&vertices, sizeof vertices, 0, 0), found;
    cl_mem buffer = CREATE(clCreateFromGLBuffer, dev.context, CL_MEM_READ_WRITE, name);
    cl_gl_object_type type;
    CHECK(clGetGLObjectInfo(buffer, &type, &found));
    EXPECT(type == CL_GL_OBJECT_BUFFER && found == name);

    for (int frame = 0; frame < 3; frame++) {
        Block input = vertices = random_block(), result;
        cl_event drawn = CREATE(clCreateEventFromGLsyncKHR, dev.context, FENCE), acquired, released;
        CHECK(clEnqueueAcquireGLObjects(dev.queue, 1, &buffer, 1, &drawn, &acquired));
        SET_ARG(kernel, 0, buffer);
        launch_after(dev.queue, kernel, acquired, NULL);
        CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof result, &result,
                                  NO_EVENTS));
        CHECK(clEnqueueReleaseGLObjects(dev.queue, 1, &buffer, 0, NULL, &released));
        CHECK(clWaitForEvents(1, &released));
        expect_block(&result, stepped(input));
        expect_block(&vertices, stepped(input));
        release_events(3, (cl_event[]){drawn, acquired, released});
    }
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
