/* The constructors that take a list of properties. A recorder must follow each list to its final
 * zero, past values that are zero, and a replayer must translate the platform inside one.
 */
#include "image_shapes.h"

int main(void)
{
    Device first = open_device(), dev = first;
    require_version(&first, 300);
    require_images(&first);
    cl_context_properties in_platform[] = {CL_CONTEXT_PLATFORM, (intptr_t)dev.platform, 0};
    cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0};
    cl_sampler_properties clamped[] = {CL_SAMPLER_NORMALIZED_COORDS, CL_FALSE,
                                       CL_SAMPLER_ADDRESSING_MODE, CL_ADDRESS_CLAMP_TO_EDGE, 0};
    cl_mem_properties empty[] = {0};
    dev.context = CREATE(clCreateContext, in_platform, 1, &dev.id, NULL, NULL);
    dev.queue = CREATE(clCreateCommandQueueWithProperties, dev.context, dev.id, profiled);

    cl_sampler sampler = CREATE(clCreateSamplerWithProperties, dev.context, clamped);
    EXPECT(QUERY(cl_addressing_mode, clGetSamplerInfo, sampler, CL_SAMPLER_ADDRESSING_MODE) ==
           CL_ADDRESS_CLAMP_TO_EDGE);
    CHECK(clReleaseSampler(sampler));

    Block input = random_block();
    cl_mem buffer = CREATE(clCreateBufferWithProperties, dev.context, empty, CL_MEM_COPY_HOST_PTR,
                           sizeof input, &input);
    expect_buffer(&dev, buffer, input);
    CHECK(clReleaseMemObject(buffer));

    EACH_SHAPE(shape) {
        Pixels pixels = random_pixels();
        cl_image_desc desc = describe(shape, 1);
        cl_mem image = CREATE(clCreateImageWithProperties, dev.context, NULL, CL_MEM_COPY_HOST_PTR,
                              &rgba8, &desc, &pixels);
        expect_image(&dev, image, shape, &pixels);
        CHECK(clReleaseMemObject(image));
    }
    close_device(&dev);
    close_device(&first);
    return 0;
}
