/* A recorder must take a read's bytes before clFinish returns on another queue, one of whose
 * commands waited for the read.
 */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    Device other = with_new_queue(dev, 0);
    CHECK(clFlush(dev->queue));
    CHECK(clEnqueueBarrierWithWaitList(other.queue, 1, &read, NULL));
    CHECK(clFinish(other.queue));
    CHECK(clReleaseCommandQueue(other.queue));
}

int main(void)
{
    return check_route(await_read, WITH_EVENT);
}
