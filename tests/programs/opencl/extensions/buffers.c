/* Extensions for buffers. PoCL copies only as many bytes as a buffer's content size says. */
#include "support.h"
#include <CL/cl_ext.h>

typedef cl_int SetContentSize(cl_mem buffer, cl_mem content_size);

int main(void)
{
    Device dev = open_device();
    Block source = random_block(), model = random_block();
    cl_ulong used = 64;
    cl_mem from = CREATE(BY_ADDRESS(&dev, clCreateBufferWithPropertiesINTEL), dev.context, NULL,
                         CL_MEM_COPY_HOST_PTR, sizeof source, &source);
    cl_mem to = block_buffer(&dev, model), size = new_buffer(&dev, sizeof used, &used);
    CHECK(((SetContentSize *)require_function(&dev, "clSetContentSizeBufferPoCL"))(from, size));
    CHECK(clEnqueueCopyBuffer(dev.queue, from, to, 0, 0, sizeof model, NO_EVENTS));
    memcpy(&model, &source, used);
    expect_buffer(&dev, to, model);
    close_device(&dev);
    return 0;
}
