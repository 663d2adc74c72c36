/* A fill of a part of every type of image. A recorder must take four channels of four bytes as
 * the colour, whatever the size of a pixel.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);

    EACH_SHAPE(shape) {
        Pixels model = random_pixels();
        cl_mem image = new_image(&dev, shape, &model);
        cl_uint pixel = random_uint();
        cl_uint4 colour = {{pixel & 255, pixel >> 8 & 255, pixel >> 16 & 255, pixel >> 24}};
        CHECK(clEnqueueFillImage(dev.queue, image, &colour, shape->part_at, shape->part,
                                 NO_EVENTS));
        EACH_PIXEL(shape->part)
            PIXEL_AT(model, shape->part_at) = pixel;
        expect_image(&dev, image, shape, &model);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    return 0;
}
