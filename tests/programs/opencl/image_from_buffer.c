/* An image that is a view of a buffer. A replayer must translate the handle inside the image's
 * description, and know that a write to either is a write to both.
 */
#include "image_shapes.h"

int main(void)
{
    Device dev = open_device();
    require_images(&dev);
    Block model = random_block(), result;
    cl_mem buffer = new_buffer(&dev, sizeof model, NULL);
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER, .image_width = WORDS,
                          .buffer = buffer};
    cl_mem image = CREATE(clCreateImage, dev.context, CL_MEM_READ_WRITE, &rgba8, &desc, NULL);

    size_t whole[3] = {WORDS, 1, 1}, part_at[3] = {100, 0, 0}, part[3] = {50, 1, 1};
    CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, sizeof model, &model, NO_EVENTS));
    CHECK(clEnqueueReadImage(dev.queue, image, CL_TRUE, zero, whole, 0, 0, &result, NO_EVENTS));
    expect_block(&result, model);

    cl_uint *patch = &model.word[part_at[0]];
    fill_random(patch, part[0] * PIXEL);
    CHECK(clEnqueueWriteImage(dev.queue, image, CL_TRUE, part_at, part, 0, 0, patch, NO_EVENTS));
    expect_buffer(&dev, buffer, model);

    CHECK(clReleaseMemObject(image));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
