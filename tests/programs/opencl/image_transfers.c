/* Non-blocking writes and reads of a part of every type of image. A recorder must follow padded
 * pitches, and work out those given as zero from the region, not from the image.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);

    EACH_SHAPE(shape) {
        Pixels model = random_pixels(), patch = random_pixels();
        cl_mem image = new_image(&dev, shape, &model);
        cl_uint packed[WIDTH * HEIGHT * DEPTH], *next = packed;
        CHECK(clEnqueueWriteImage(dev.queue, image, CL_FALSE, shape->part_at, shape->part,
                                  shape->row_pitch, shape->slice_pitch, &patch, NO_EVENTS));
        CHECK(clEnqueueReadImage(dev.queue, image, CL_FALSE, shape->part_at, shape->part, 0, 0,
                                 packed, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        EACH_PIXEL(shape->part) {
            EXPECT(*next++ == patch.at[z][y][x]);
            PIXEL_AT(model, shape->part_at) = patch.at[z][y][x];
        }
        expect_image(&dev, image, shape, &model);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    return 0;
}
