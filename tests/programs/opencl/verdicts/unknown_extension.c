/* A vendor's function that no table knows, got by address and called. A recorder must pass its
 * arguments and result through and name it; the replay is incomplete. The extended driver's
 * function is used if it is there, else one of PoCL's.
 */
#include "../support.h"

typedef cl_int Invert(cl_command_queue queue, cl_mem buffer, size_t size);
typedef cl_int SetContentSize(cl_mem buffer, cl_mem content_size);

int main(void)
{
    Device dev = open_device();
    Block model = random_block();
    cl_ulong size = sizeof model;
    cl_mem buffer = block_buffer(&dev, model), content_size = new_buffer(&dev, sizeof size, &size);

    Invert *invert = clGetExtensionFunctionAddressForPlatform(dev.platform, "clInvertBufferMOCK");
    if (invert) {
        CHECK(invert(dev.queue, buffer, size));
        for (int i = 0; i < WORDS; i++)
            model.word[i] = ~model.word[i];
    } else {
        SetContentSize *set_content_size = require_function(&dev, "clSetContentSizeBufferPoCL");
        CHECK(set_content_size(buffer, content_size));
    }
    expect_buffer(&dev, buffer, model);

    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseMemObject(content_size));
    close_device(&dev);
    return 0;
}
