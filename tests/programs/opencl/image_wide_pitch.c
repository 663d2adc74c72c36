/* Images made from a corner of a much larger array. A driver may touch the padding behind the last
 * row or slice too, so a replayer must supply memory for that.
 */
#include "support.h"

enum { PITCH = 16 << 20, PIXELS = 4, ROW = PIXELS * sizeof(cl_uint) };

static void check_image(Device *dev, cl_mem_flags flags, cl_image_desc shape)
{
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    char *host = new_pages(2 * PITCH, PROT_READ | PROT_WRITE), result[2][ROW];
    fill_random(host, ROW);
    fill_random(host + PITCH, ROW);
    cl_mem image = CREATE(clCreateImage, dev->context, flags, &format, &shape, host);
    size_t origin[3] = {0}, region[3] = {PIXELS, shape.image_height, shape.image_depth};
    CHECK(clEnqueueReadImage(dev->queue, image, CL_TRUE, origin, region, 0, 0, result, NO_EVENTS));
    EXPECT(memcmp(result[0], host, ROW) == 0 && memcmp(result[1], host + PITCH, ROW) == 0);
    CHECK(clReleaseMemObject(image));
}

int main(void)
{
    Device dev = open_device();
    require_images(&dev);
    cl_image_desc rows = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = PIXELS,
                          .image_height = 2, .image_depth = 1, .image_row_pitch = PITCH};
    cl_image_desc slices = {.image_type = CL_MEM_OBJECT_IMAGE3D, .image_width = PIXELS,
                            .image_height = 1, .image_depth = 2, .image_slice_pitch = PITCH};
    check_image(&dev, CL_MEM_COPY_HOST_PTR, rows);
    check_image(&dev, CL_MEM_COPY_HOST_PTR, slices);
    check_image(&dev, CL_MEM_USE_HOST_PTR, slices);
    close_device(&dev);
    return 0;
}
