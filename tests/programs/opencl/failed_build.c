/* A build that fails, its log, and a second build of the same program with other options. A
 * recorder must keep the log, and a replayer must expect the failure but not the log's wording.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    cl_program program =
        source_program(&dev, "#ifndef READY\n#error not_ready_yet\n#endif\n" STEP_SOURCE);
    EXPECT_STATUS(CL_BUILD_PROGRAM_FAILURE, clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    EXPECT(QUERY(cl_build_status, clGetProgramBuildInfo, program, dev.id,
                 CL_PROGRAM_BUILD_STATUS) == CL_BUILD_ERROR);

    size_t size;
    CHECK(clGetProgramBuildInfo(program, dev.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size));
    char log[size];
    CHECK(clGetProgramBuildInfo(program, dev.id, CL_PROGRAM_BUILD_LOG, size, log, NULL));
    EXPECT(strstr(log, "not_ready_yet"));

    build_program(&dev, program, "-DREADY");
    check_step_program(&dev, program);
    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
