/* A recorder must take a read's bytes before clGetEventInfo says that it is complete. A replayer
 * must wait at that last query, and not compare the answers to those before it.
 */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    CHECK(clFlush(dev->queue));
    while (QUERY(cl_int, clGetEventInfo, read, CL_EVENT_COMMAND_EXECUTION_STATUS) > CL_COMPLETE)
        usleep(100);
}

int main(void)
{
    return check_route(await_read, WITH_EVENT);
}
