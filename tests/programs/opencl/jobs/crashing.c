/* Makes a checked round trip, and then dies as its argument says. */
#include "support.h"
#include <signal.h>

static void CL_CALLBACK die_inside(cl_mem buffer, void *number)
{
    (void)buffer;
    if ((intptr_t)number == SIGSEGV)
        *(volatile int *)new_pages(PAGE, PROT_NONE) = 1;
    if ((intptr_t)number == SIGABRT)
        abort();
    raise(SIGKILL);
}

int main(int count, char **words)
{
    EXPECT(count == 2);
    Device dev = open_device();
    check_step_kernel(&dev, step_kernel(&dev));
    cl_mem last = new_buffer(&dev, 4, NULL);
    CHECK(clSetMemObjectDestructorCallback(last, die_inside, (void *)(intptr_t)atoi(words[1])));
    clReleaseMemObject(last);
    return 1;
}
