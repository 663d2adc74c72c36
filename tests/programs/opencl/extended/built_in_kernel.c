/* A kernel with no source and no build. A replayer must ask for it by name, and still pass its
 * buffer argument as a buffer.
 */
#include "extended.h"

int main(void)
{
    Device dev = open_extended();
    cl_program program =
        CREATE(clCreateProgramWithBuiltInKernels, dev.context, 1, &dev.id, "step_all");
    check_step_program(&dev, program);

    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
