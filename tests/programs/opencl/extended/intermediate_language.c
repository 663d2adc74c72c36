/* A program from IL, with specialisation constants of two sizes. A recorder must keep the IL, which
 * has a length and no end mark, and the value of each constant.
 */
#include "extended.h"

static const char il[] =
    "\x03\x02\x23\x07"
    "kernel void step_all(global uint *data) {\n"
    "    data[get_global_id(0)] = data[get_global_id(0)] * SPEC_1 + (SPEC_7 >> 32);\n"
    "}\n";

int main(void)
{
    Device dev = open_extended();
    cl_uchar factor = 5;
    cl_ulong term = (cl_ulong)3 << 32;
    cl_program program = CREATE(clCreateProgramWithIL, dev.context, il, sizeof il - 1);
    CHECK(clSetProgramSpecializationConstant(program, 1, sizeof factor, &factor));
    CHECK(clSetProgramSpecializationConstant(program, 7, sizeof term, &term));
    build_program(&dev, program, NULL);
    check_step_program(&dev, program);

    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
