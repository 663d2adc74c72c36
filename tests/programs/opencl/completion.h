/* A non-blocking read whose completion the program learns by one route. Straight afterwards it
 * overwrites the destination, or takes it away, so a recorder must have the bytes by then.
 */
#ifndef SAMPLE_COMPLETION_H
#define SAMPLE_COMPLETION_H

#include "support.h"

/* Returns once the read is known to be complete. The event is NULL unless it was asked for. */
typedef void Route(Device *dev, cl_event read);

enum { WITHOUT_EVENT, WITH_EVENT };

static inline int check_route(Route *await_read, int with_event)
{
    Device dev = open_device();
    cl_kernel kernel = step_kernel(&dev);
    Block model = random_block();
    cl_mem buffer = block_buffer(&dev, model);
    SET_ARG(kernel, 0, buffer);

    for (int round = 0; round < 4; round++) {
        Block *result = new_pages(sizeof *result, PROT_READ | PROT_WRITE);
        /* The gate keeps the read from completing before its call returns. */
        cl_event gate = CREATE(clCreateUserEvent, dev.context), read = NULL;
        launch_after(dev.queue, kernel, gate, NULL);
        CHECK(clEnqueueReadBuffer(dev.queue, buffer, CL_FALSE, 0, sizeof *result, result, 0, NULL,
                                  with_event ? &read : NULL));
        open_gate(gate);
        await_read(&dev, read);
        expect_block(result, model = stepped(model));
        if (round % 2)
            revoke_pages(result, sizeof *result);
        else
            fill_random(result, sizeof *result);
        release_events(1 + with_event, (cl_event[]){gate, read});
    }
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}

#endif
