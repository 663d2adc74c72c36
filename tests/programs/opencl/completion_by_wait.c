/* A recorder must take a read's bytes before clWaitForEvents on its event returns. */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    (void)dev;
    CHECK(clWaitForEvents(1, &read));
}

int main(void)
{
    return check_route(await_read, WITH_EVENT);
}
