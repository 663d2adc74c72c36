/* Between rounds, the queue is held by a user event that this thread sets only after its next
 * launch. A recorder that waits for the queue there hangs the program. */
#include "support.h"
#include "../../rounds.h"

int main(void)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block block = random_block();
    cl_mem buffer = block_buffer(&dev, block);
    cl_event gate = NULL;
    do {
        if (gate) {
            SET_ARG(kernel, 0, buffer);
            launch_after(dev.queue, kernel, gate, NULL);
            open_gate(gate);
            CHECK(clReleaseEvent(gate));
            expect_buffer(&dev, buffer, block = stepped(stepped(block)));
        }
        gate = CREATE(clCreateUserEvent, dev.context);
        SET_ARG(kernel, 0, buffer);
        launch_after(dev.queue, kernel, gate, NULL);
    } while (next_round());
    open_gate(gate);
    close_device(&dev);
    return 0;
}
