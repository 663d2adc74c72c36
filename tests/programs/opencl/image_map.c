/* A part of every type of image, mapped, checked and changed. The driver chooses the pitches, so
 * a recorder must keep pixels without padding, and a replayer must use its own driver's pitches.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);

    EACH_SHAPE(shape) {
        Pixels model = random_pixels();
        cl_mem image = new_image(&dev, shape, &model);
        size_t row, slice = 0;
        char *mapped = CREATE(clEnqueueMapImage, dev.queue, image, CL_TRUE,
                              CL_MAP_READ | CL_MAP_WRITE, shape->part_at, shape->part, &row,
                              shape->slice_pitch ? &slice : NULL, NO_EVENTS);
        if (shape->type == CL_MEM_OBJECT_IMAGE1D_ARRAY)
            row = slice;
        EACH_PIXEL(shape->part) {
            cl_uint *pixel = (cl_uint *)(mapped + z * slice + y * row) + x;
            EXPECT(*pixel == PIXEL_AT(model, shape->part_at));
            *pixel = PIXEL_AT(model, shape->part_at) = random_uint();
        }
        CHECK(clEnqueueUnmapMemObject(dev.queue, image, mapped, NO_EVENTS));
        expect_image(&dev, image, shape, &model);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    return 0;
}
