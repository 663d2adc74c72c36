/* A fresh buffer covered by fills with patterns of every size. A recorder must take the pattern
 * during the call, since the program may reuse its memory at once.
 */
#include "support.h"

enum { PART = sizeof(Block) / 8 };

int main(void)
{
    Device dev = open_device();
    Block model;
    cl_mem buffer = new_buffer(&dev, sizeof model, NULL);
    _Alignas(128) char pattern[128];

    for (size_t size = 1, offset = 0; size <= sizeof pattern; size *= 2, offset += PART) {
        fill_random(pattern, sizeof pattern);
        CHECK(clEnqueueFillBuffer(dev.queue, buffer, pattern, size, offset, PART, NO_EVENTS));
        for (size_t i = 0; i < PART; i++)
            ((char *)&model)[offset + i] = pattern[i % size];
    }
    expect_buffer(&dev, buffer, model);

    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
