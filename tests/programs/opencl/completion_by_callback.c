/* A recorder must take a read's bytes before the program's callback on its event runs: no call
 * comes between the callback and the reuse of the memory.
 */
#include "completion.h"

static sem_t complete;

static void CL_CALLBACK on_complete(cl_event event, cl_int status, void *unused)
{
    (void)event, (void)unused;
    CHECK(status);
    sem_post(&complete);
}

static void await_read(Device *dev, cl_event read)
{
    CHECK(clSetEventCallback(read, CL_COMPLETE, on_complete, NULL));
    CHECK(clFlush(dev->queue));
    await_post(&complete);
}

int main(void)
{
    EXPECT(sem_init(&complete, 0, 0) == 0);
    return check_route(await_read, WITH_EVENT);
}
