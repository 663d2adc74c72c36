/* State that lives on the device and is never written again. Arguments are set in each round. */
#include "support.h"
#include "../../rounds.h"

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block block = random_block();
    cl_mem buffer = block_buffer(&dev, block);
    do {
        step_buffer(&dev, kernel, buffer);
        expect_buffer(&dev, buffer, block = stepped(block));
    } while (next_round());
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
