/* A recorder must take the bytes of a read that has no event before clFinish returns. */
#include "completion.h"

static void await_read(Device *dev, cl_event read)
{
    (void)read;
    CHECK(clFinish(dev->queue));
}

int main(void)
{
    return check_route(await_read, WITHOUT_EVENT);
}
