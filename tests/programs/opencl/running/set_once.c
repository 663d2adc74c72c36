/* One kernel gets its argument once, at the start. Another works on its result. */
#include "support.h"
#include "../../rounds.h"

int main(void)
{
    Device dev = open_device();
    const char *source = STEP_SOURCE "kernel void once(global uint *d) { d[get_global_id(0)] ^= 7; }";
    cl_program program = build_source(&dev, source, NULL);
    cl_kernel once = CREATE(clCreateKernel, program, "once");
    cl_kernel step = CREATE(clCreateKernel, program, "step_all");
    Block block = random_block();
    cl_mem buffer = block_buffer(&dev, block);
    SET_ARG(once, 0, buffer);
    do {
        cl_event done;
        launch_after(dev.queue, once, NULL, &done);
        CHECK(clWaitForEvents(1, &done));
        CHECK(clReleaseEvent(done));
        step_buffer(&dev, step, buffer);
        for (int i = 0; i < WORDS; i++)
            block.word[i] ^= 7;
        expect_buffer(&dev, buffer, block = stepped(block));
    } while (next_round());
    return 0;
}
