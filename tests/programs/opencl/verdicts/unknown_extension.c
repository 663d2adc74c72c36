/* A vendor's function that no table knows, got by address and called. A recorder must pass its
 * arguments and result through and name it; the replay is incomplete. It needs the test driver.
 */
#include "../support.h"

typedef cl_int Invert(cl_command_queue queue, cl_mem buffer, size_t size);

int main(void)
{
    Device dev = open_device();
    Block model = random_block();
    cl_mem buffer = block_buffer(&dev, model);
    Invert *invert = require_function(&dev, "clInvertBufferMOCK");
    CHECK(invert(dev.queue, buffer, sizeof model));
    for (int i = 0; i < WORDS; i++)
        model.word[i] = ~model.word[i];
    expect_buffer(&dev, buffer, model);

    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
