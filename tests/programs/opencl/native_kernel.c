/* A host function run by the queue, between two launches, that writes one buffer from another and
 * from host memory. The function is gone at replay, so a recorder must keep what it wrote.
 */
#include "support.h"

typedef struct {
    const Block *secret;
    union { cl_mem buffer; Block *data; } in, out;
} Arguments;

static void CL_CALLBACK mix(void *block)
{
    Arguments *arguments = block;
    for (int i = 0; i < WORDS; i++)
        arguments->out.data->word[i] = arguments->in.data->word[i] ^ arguments->secret->word[i];
}

int main(void)
{
    Device dev = open_device();
    require_feature(QUERY(cl_device_exec_capabilities, clGetDeviceInfo, dev.id,
                          CL_DEVICE_EXECUTION_CAPABILITIES) & CL_EXEC_NATIVE_KERNEL,
                    "native kernels");
    cl_kernel kernel = step_kernel(&dev);
    Block model = random_block(), secret = random_block();
    cl_mem buffers[2] = {block_buffer(&dev, model), new_buffer(&dev, sizeof model, NULL)};
    Arguments arguments = {&secret, {buffers[0]}, {buffers[1]}};
    const void *places[2] = {&arguments.in, &arguments.out};
    cl_event mixed;

    step_buffer(&dev, kernel, buffers[0]);
    CHECK(clEnqueueNativeKernel(dev.queue, mix, &arguments, sizeof arguments, 2, buffers, places, 0,
                                NULL, &mixed));
    SET_ARG(kernel, 0, buffers[1]);
    launch_after(dev.queue, kernel, mixed, NULL);

    model = stepped(model);
    expect_buffer(&dev, buffers[0], model);
    for (int i = 0; i < WORDS; i++)
        model.word[i] ^= secret.word[i];
    expect_buffer(&dev, buffers[1], stepped(model));

    CHECK(clReleaseEvent(mixed));
    CHECK(clReleaseMemObject(buffers[0]));
    CHECK(clReleaseMemObject(buffers[1]));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
