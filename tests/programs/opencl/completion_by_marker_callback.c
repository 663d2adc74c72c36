/* A recorder must take a read's bytes before the program's callback on a later marker runs. */
#include "completion.h"

static void CL_CALLBACK on_marker(cl_event event, cl_int status, void *reached)
{
    (void)event;
    CHECK(status);
    sem_post(reached);
}

static void await_read(Device *dev, cl_event read)
{
    (void)read;
    static sem_t reached;
    cl_event marker;
    EXPECT(sem_init(&reached, 0, 0) == 0);
    CHECK(clEnqueueMarkerWithWaitList(dev->queue, 0, NULL, &marker));
    CHECK(clSetEventCallback(marker, CL_COMPLETE, on_marker, &reached));
    CHECK(clFlush(dev->queue));
    await_post(&reached);
    CHECK(clReleaseEvent(marker));
}

int main(void)
{
    return check_route(await_read, WITHOUT_EVENT);
}
