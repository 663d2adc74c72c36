/* Queues argv[1] launches, and then waits three seconds for them in one call. */
#include "support.h"
#include <pthread.h>
#include <unistd.h>

static void *open_later(void *gate)
{
    sleep(3);
    open_gate(gate);
    return NULL;
}

int main(int argc, char **argv)
{
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, "kernel void idle(void) {}", "idle", NULL);
    cl_event gate = CREATE(clCreateUserEvent, dev.context);
    CHECK(clEnqueueBarrierWithWaitList(dev.queue, 1, &gate, NULL));
    for (int i = atoi(argv[argc - 1]); i > 0; i--)
        launch(&dev, kernel, 1);
    pthread_t opener;
    EXPECT(!pthread_create(&opener, NULL, open_later, gate));
    CHECK(clFinish(dev.queue));
    return pthread_join(opener, NULL);
}
