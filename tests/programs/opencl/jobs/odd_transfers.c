/* odd_transfers FILE SIZE...: uploads so many bytes of the file in turn, from odd addresses. */
#include "support.h"

int main(int argc, char **argv)
{
    static char sent[1 << 22];
    FILE *file = fopen(argv[1], "rb");
    Device dev = open_device();
    cl_mem buffer = new_buffer(&dev, sizeof sent, NULL);
    for (int i = 2; i < argc; i++) {
        size_t size = atol(argv[i]);
        EXPECT(fread(sent + i, 1, size, file) == size);
        CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, size, sent + i, NO_EVENTS));
    }
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
}
