/* Sends noise to the device and back: first in many small pieces, then in large ones. */
#include "support.h"

int main(void)
{
    enum { LARGE = 1 << 20 };
    static char sent[LARGE], received[LARGE];
    Device dev = open_device();
    cl_mem buffer = new_buffer(&dev, LARGE, NULL);
    for (int round = 0; round < 120; round++) {
        size_t size = round < 100 ? 3000 : LARGE;
        fill_random(sent, size);
        CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, size, sent, NO_EVENTS));
        read_buffer(&dev, buffer, size, received);
        EXPECT(memcmp(sent, received, size) == 0);
    }
    puts("right");
    return 0;
}
