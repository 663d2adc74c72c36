/* Output that differs in every run though the inputs are equal: the order in which work-items take
 * tickets, and the buffer's address. A replayer must call it non-deterministic, not a mismatch.
 */
#include "../support.h"

static const char *source =
    "kernel void race(global ulong *out, global uint *counter) {\n"
    "    size_t i = get_global_id(0);\n"
    "    out[2 * i] = atomic_inc(counter);\n"
    "    out[2 * i + 1] = (ulong)out;\n"
    "}\n";

int main(void)
{
    static cl_ulong result[WORDS][2];
    static char taken[WORDS];
    cl_uint first = random_uint() / 2;
    Device dev = open_device();
    cl_kernel kernel = build_kernel(&dev, source, "race", NULL);
    cl_mem out = new_buffer(&dev, sizeof result, NULL);
    cl_mem counter = new_buffer(&dev, sizeof first, &first);
    SET_ARG(kernel, 0, out);
    SET_ARG(kernel, 1, counter);
    launch(&dev, kernel, WORDS);
    read_buffer(&dev, out, sizeof result, result);
    for (int i = 0; i < WORDS; i++) {
        cl_ulong ticket = result[i][0] - first;
        EXPECT(ticket < WORDS && !taken[ticket]++);
    }

    CHECK(clReleaseMemObject(out));
    CHECK(clReleaseMemObject(counter));
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
