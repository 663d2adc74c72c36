/* Every type of image, made from padded host memory that is copied or used in place. A recorder
 * must follow both pitches, and know which sizes of the description count for each type.
 */
#include "image_shapes.h"

int main(void)
{
    static _Alignas(PAGE) Pixels pixels[2][COUNT(shapes)];
    const cl_mem_flags flags[2] = {CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR};
    Device dev = open_device();
    require_images(&dev);
    fill_random(pixels, sizeof pixels);

    for (int i = 0; i < 2; i++)
        EACH_SHAPE(shape) {
            Pixels *host = &pixels[i][shape - shapes], wanted = *host;
            cl_image_desc desc = describe(shape, 1);
            cl_mem image = CREATE(clCreateImage, dev.context, flags[i], &rgba8, &desc, host);
            EXPECT(QUERY(size_t, clGetImageInfo, image, CL_IMAGE_WIDTH) == WIDTH);
            expect_image(&dev, image, shape, &wanted);
            CHECK(clReleaseMemObject(image));
        }
    close_device(&dev);
    return 0;
}
