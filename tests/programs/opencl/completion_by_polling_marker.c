/* A recorder must take a read's bytes before clGetEventInfo says that a later marker on its queue
 * is complete.
 */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    (void)read;
    cl_event marker;
    CHECK(clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, &marker));
    CHECK(clFlush(dev->queue));
    while (QUERY(cl_int, clGetEventInfo, marker, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE)
        usleep(100);
    CHECK(clReleaseEvent(marker));
}

int main(void)
{
    return check_route(await_read, WITHOUT_EVENT);
}
