/* Each round moves more data than a thread's ring holds. */
#include "support.h"
#include "../../rounds.h"

int main(void)
{
    enum { SIZE = 3 << 20 };
    static char sent[SIZE], received[SIZE];
    Device dev = open_device();
    cl_mem buffer = new_buffer(&dev, SIZE, NULL);
    for (int value = 1; next_round();) {
        for (int transfer = 0; transfer < 3; transfer++) {
            memset(sent, value++, SIZE);
            CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, SIZE, sent, NO_EVENTS));
            read_buffer(&dev, buffer, SIZE, received);
            EXPECT(memcmp(sent, received, SIZE) == 0);
        }
    }
    return 0;
}
