/* The image constructors of OpenCL 1.0. A recorder must find sizes and pitches among their plain
 * arguments, and not record twice when the driver passes them on to clCreateImage.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);

    EACH_SHAPE(shape) {
        Pixels pixels = random_pixels();
        cl_mem image;
        if (shape->type == CL_MEM_OBJECT_IMAGE2D)
            image = CREATE(clCreateImage2D, dev.context, CL_MEM_COPY_HOST_PTR, &rgba8, WIDTH,
                           HEIGHT, ROW, &pixels);
        else if (shape->type == CL_MEM_OBJECT_IMAGE3D)
            image = CREATE(clCreateImage3D, dev.context, CL_MEM_COPY_HOST_PTR, &rgba8, WIDTH,
                           HEIGHT, DEPTH, ROW, SLICE, &pixels);
        else
            continue;
        expect_image(&dev, image, shape, &pixels);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    return 0;
}
