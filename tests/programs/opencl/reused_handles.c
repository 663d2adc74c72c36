/* Objects made and released in turn, so that the driver hands out the same addresses again, also
 * for objects of another kind. A recorder must tell each life of an address from the last.
 */
#include "support.h"

int main(void)
{
    Device dev = open_device();
    cl_program program = build_source(&dev, STEP_SOURCE, NULL);

    for (int round = 0; round < 50; round++) {
        Device brief = with_new_queue(&dev, 0);
        cl_event gate = CREATE(clCreateUserEvent, dev.context);
        open_gate(gate);
        CHECK(clReleaseEvent(gate));
        /* An object that was never used is freed at once, on this thread. */
        CHECK(clReleaseMemObject(new_buffer(&dev, 1 + round, NULL)));
        check_step_program(&brief, program);
        CHECK(clReleaseCommandQueue(brief.queue));
    }
    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
