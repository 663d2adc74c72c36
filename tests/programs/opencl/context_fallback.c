/* Asks for a kind of device that is not there, and goes on with one that is. PoCL gives a handle
 * along with the error, and wrapper classes release it. That handle stands for no object.
 */
#include "support.h"

int main(void)
{
    cl_int status;
    cl_context none = clCreateContextFromType(NULL, CL_DEVICE_TYPE_CUSTOM, NULL, NULL, &status);
    EXPECT_STATUS(CL_DEVICE_NOT_FOUND, status);
    if (none)
        CHECK(clReleaseContext(none));

    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    check_step_kernel(&dev, kernel);
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
