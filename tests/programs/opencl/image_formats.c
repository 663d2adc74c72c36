/* One row in every format that the device lists, ending at a guard page. A recorder must know the
 * size of every kind of pixel: too large faults, and too small loses data.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);
    cl_uint count;
    CHECK(clGetSupportedImageFormats(dev.context, CL_MEM_READ_ONLY, CL_MEM_OBJECT_IMAGE2D, 0, NULL,
                                     &count));
    cl_image_format formats[count];
    CHECK(clGetSupportedImageFormats(dev.context, CL_MEM_READ_ONLY, CL_MEM_OBJECT_IMAGE2D, count,
                                     formats, NULL));
    char *guard = (char *)new_pages(2 * PAGE, PROT_READ | PROT_WRITE) + PAGE;
    revoke_pages(guard, PAGE);

    for (cl_uint i = 0; i < count; i++) {
        cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE2D, .image_width = WIDTH,
                              .image_height = 1};
        cl_mem image = CREATE(clCreateImage, dev.context, CL_MEM_READ_ONLY, &formats[i], &desc,
                              NULL);
        size_t size = WIDTH * QUERY(size_t, clGetImageInfo, image, CL_IMAGE_ELEMENT_SIZE);
        size_t row[3] = {WIDTH, 1, 1};
        char input[size], *host = guard - size;
        fill_random(input, size);
        memcpy(host, input, size);
        CHECK(clEnqueueWriteImage(dev.queue, image, CL_TRUE, zero, row, 0, 0, host, NO_EVENTS));
        memset(host, 0, size);
        CHECK(clEnqueueReadImage(dev.queue, image, CL_TRUE, zero, row, 0, 0, host, NO_EVENTS));
        EXPECT(memcmp(host, input, size) == 0);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    return 0;
}
