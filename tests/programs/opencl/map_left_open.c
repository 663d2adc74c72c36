/* A buffer is released while it is mapped, and its addresses then serve another transfer. A
 * replayer must not take them for the mapping, which some drivers have freed.
 */
#include "support.h"

enum { SIZE = 64 << 20 }; /* so large that freeing it gives the pages back */

int main(void)
{
    Device dev = open_device();
    Block *host = new_pages(SIZE, PROT_READ | PROT_WRITE), input = random_block();
    cl_mem mapped = CREATE(clCreateBuffer, dev.context, CL_MEM_USE_HOST_PTR, SIZE, host);
    CREATE(clEnqueueMapBuffer, dev.queue, mapped, CL_TRUE, CL_MAP_READ, 0, sizeof *host, NO_EVENTS);
    CHECK(clFinish(dev.queue));
    CHECK(clReleaseMemObject(mapped));

    cl_mem buffer = block_buffer(&dev, input);
    read_buffer(&dev, buffer, sizeof *host, host);
    expect_block(host, input);
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
