/* clInvertBufferMOCK: a vendor's function that changes a buffer behind a recorder's back. */
#include "driver.h"

cl_int invert_buffer(cl_command_queue queue, cl_mem buffer, size_t size)
{
    cl_int status;
    unsigned char *bytes = pocl.clEnqueueMapBuffer(
        queue, buffer, CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0, size, 0, NULL, NULL, &status);
    if (status != CL_SUCCESS)
        return status;
    for (size_t i = 0; i < size; i++)
        bytes[i] = ~bytes[i];
    return pocl.clEnqueueUnmapMemObject(queue, buffer, bytes, 0, NULL, NULL);
}
