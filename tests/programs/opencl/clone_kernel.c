/* A kernel cloned with its arguments set, after which only the original's change. A replayer must
 * give the clone the arguments of that moment, and know from them which buffer it writes.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    require_version(&dev, 210);
    cl_kernel original = step_kernel(&dev);
    Block first = random_block(), second = random_block();
    cl_mem buffers[2] = {block_buffer(&dev, first), block_buffer(&dev, second)};

    SET_ARG(original, 0, buffers[0]);
    cl_kernel clone = CREATE(clCloneKernel, original);
    step_buffer(&dev, original, buffers[1]);
    CHECK(clReleaseKernel(original));
    launch(&dev, clone, WORDS);
    expect_buffer(&dev, buffers[0], stepped(first));
    expect_buffer(&dev, buffers[1], stepped(second));

    CHECK(clReleaseMemObject(buffers[0]));
    CHECK(clReleaseMemObject(buffers[1]));
    CHECK(clReleaseKernel(clone));
    close_device(&dev);
    return 0;
}
