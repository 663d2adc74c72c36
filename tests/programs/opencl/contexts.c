/* Two contexts on one device, used in turn, with the first released early. A replayer must keep
 * each object in its own context.
 */
#include "support.h"

int main(void)
{
    Device first = open_device(), second = open_other(first.platform, first.id);
    cl_kernel first_kernel = step_kernel(&first), second_kernel = step_kernel(&second);
    check_step_kernel(&second, second_kernel);
    check_step_kernel(&first, first_kernel);
    CHECK(clReleaseKernel(first_kernel));
    close_device(&first);

    check_step_kernel(&second, second_kernel);
    CHECK(clReleaseKernel(second_kernel));
    close_device(&second);
    return 0;
}
