/* A fresh buffer is read with no writer at all. A replayer must not call that a mismatch. */
#include "leftovers.h"

int main(void)
{
    Device dev = open_device();
    Block result;
    cl_mem buffer = buffer_with_leftovers(&dev);
    read_buffer(&dev, buffer, sizeof result, &result);

    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
