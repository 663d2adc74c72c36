/* Mipmapped images. The origin of a 3-D one has a fourth element, the level. Each level is read after
 * the second launch, so a window that begins there must have saved them all.
 */
#include "extended.h"

enum { SIDE = 8, LEVELS = 3 };

static const char source[] =
    "kernel void corners(read_only image2d_t flat, read_only image3d_t deep, global uint *sum) {\n"
    "    *sum += read_imageui(flat, (int2)(1)).x + read_imageui(deep, (int4)(1)).x;\n"
    "}\n";

static cl_uint pixels[2][LEVELS][SIDE * SIDE * SIDE];

static void transfer(Device *dev, cl_mem image, int is_deep, size_t level, cl_uint *to)
{
    size_t side = SIDE >> level, origin[4] = {0}, region[] = {side, side, is_deep ? side : 1};
    origin[2 + is_deep] = level;
    cl_uint *written = pixels[is_deep][level];
    if (to) {
        CHECK(clEnqueueReadImage(dev->queue, image, CL_TRUE, origin, region, 0, 0, to, NO_EVENTS));
        EXPECT(memcmp(to, written, side * side * region[2] * sizeof *to) == 0);
    } else {
        CHECK(clEnqueueWriteImage(dev->queue, image, CL_TRUE, origin, region, 0, 0, written, NO_EVENTS));
    }
}

int main(void)
{
    Device dev = open_extended();
    cl_kernel kernel = build_kernel(&dev, source, "corners", NULL);
    cl_uint sum = 0, seen[SIDE * SIDE * SIDE];
    cl_mem images[2], sums = new_buffer(&dev, sizeof sum, &sum);
    fill_random(pixels, sizeof pixels);
    for (int i = 0; i < 2; i++) {
        cl_image_desc shape = {.image_type = i ? CL_MEM_OBJECT_IMAGE3D : CL_MEM_OBJECT_IMAGE2D, .image_width = SIDE,
                               .image_height = SIDE, .image_depth = i * SIDE, .num_mip_levels = LEVELS};
        images[i] = CREATE(clCreateImage, dev.context, 0, &(cl_image_format){CL_R, CL_UNSIGNED_INT32}, &shape, NULL);
        for (int level = 0; level < LEVELS; level++)
            transfer(&dev, images[i], i, level, NULL);
        SET_ARG(kernel, i, images[i]);
    }
    SET_ARG(kernel, 2, sums);
    launch(&dev, kernel, 1);
    launch(&dev, kernel, 1);
    for (int i = 0; i < 2 * LEVELS; i++)
        transfer(&dev, images[i % 2], i % 2, i / 2, seen);
    read_buffer(&dev, sums, sizeof sum, &sum);
    EXPECT(sum == 2 * (pixels[0][0][SIDE + 1] + pixels[1][0][SIDE * SIDE + SIDE + 1]));

    CHECK(clReleaseMemObject(images[0]));
    CHECK(clReleaseMemObject(images[1]));
    CHECK(clReleaseMemObject(sums));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
