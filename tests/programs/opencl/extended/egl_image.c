/* An EGL image and fence, through functions got by address. A recorder must trace each call once,
 * though the loader also exports them, and must take the image's contents at each acquire.
 */
#include "extended.h"

int main(void)
{
    Device dev = open_sharing(CL_EGL_DISPLAY_KHR);
    size_t whole[3] = {64, 16, 1};
    Block pixels;
    uintptr_t name = define_gl_object(&pixels, whole[0], whole[1], 0);
    cl_mem image = CREATE(BY_ADDRESS(&dev, clCreateFromEGLImageKHR), dev.context, DISPLAY,
                          (CLeglImageKHR)name, CL_MEM_READ_WRITE, (intptr_t[]){0});

    for (int frame = 0; frame < 2; frame++) {
        Block input = pixels = random_block(), replacement = random_block();
        cl_event drawn =
            CREATE(BY_ADDRESS(&dev, clCreateEventFromEGLSyncKHR), dev.context, FENCE, DISPLAY);
        CHECK(BY_ADDRESS(&dev, clEnqueueAcquireEGLObjectsKHR)(dev.queue, 1, &image, 1, &drawn, NULL));
        exchange_pixels(&dev, image, whole, input, replacement);
        CHECK(BY_ADDRESS(&dev, clEnqueueReleaseEGLObjectsKHR)(dev.queue, 1, &image, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        expect_block(&pixels, replacement);
        CHECK(clReleaseEvent(drawn));
    }
    CHECK(clReleaseMemObject(image));
    close_device(&dev);
    return 0;
}
