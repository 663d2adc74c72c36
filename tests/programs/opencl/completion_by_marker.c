/* A recorder must take the bytes of a read that has no event before a wait for a later marker on
 * its queue returns.
 */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    (void)read;
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, &marker));
    CHECK(clWaitForEvents(1, &marker));
    CHECK(clReleaseEvent(marker));
}

int main(void)
{
    return check_route(await_read, WITHOUT_EVENT);
}
