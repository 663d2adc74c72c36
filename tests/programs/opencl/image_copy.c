/* Pixels go from an image to a fresh buffer, to a second image and to a third. A replayer must
 * keep every origin apart, and count a copy as a write of its destination.
 */
#include "image_shapes.h"

enum { OFFSET = 16 * PIXEL };

int main(void)
{
    Device dev = open_device();
    require_images(&dev);

    EACH_SHAPE(shape) {
        Pixels source = random_pixels(), model = random_pixels();
        cl_mem first = new_image(&dev, shape, &source), second = new_image(&dev, shape, &model),
               third = new_image(&dev, shape, &model);
        cl_mem buffer = new_buffer(&dev, sizeof source, NULL);
        const size_t *at = shape->part_at, *part = shape->part;
        CHECK(clEnqueueCopyImageToBuffer(dev.queue, first, buffer, at, part, OFFSET, NO_EVENTS));
        CHECK(clEnqueueCopyBufferToImage(dev.queue, buffer, second, OFFSET, zero, part, NO_EVENTS));
        CHECK(clEnqueueCopyImage(dev.queue, second, third, zero, at, part, NO_EVENTS));

        cl_uint packed[WIDTH * HEIGHT * DEPTH], *next = packed;
        CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_TRUE, OFFSET,
                                  part[0] * part[1] * part[2] * PIXEL, packed, NO_EVENTS));
        EACH_PIXEL(part) {
            EXPECT(*next++ == PIXEL_AT(source, at));
            PIXEL_AT(model, at) = PIXEL_AT(source, at);
        }
        expect_image(&dev, third, shape, &model);
        CHECK(clReleaseMemObject(first));
        CHECK(clReleaseMemObject(second));
        CHECK(clReleaseMemObject(third));
        CHECK(clReleaseMemObject(buffer));
    }
    close_device(&dev);
    return 0;
}
