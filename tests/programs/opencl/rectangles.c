/* A rectangle written, copied and read, with a different origin and pitch at each end. A recorder
 * must not mix up the buffer's layout with the host's, and must work out pitches given as zero.
 */
#include "support.h"

enum { X = 10, Y = 3, Z = 2 };

int main(void)
{
    static char packed[Z][Y][X], result[Z][Y][X], middle[4][8][32], target[5][6][20], whole[5][6][20];
    fill_random(packed, sizeof packed);
    fill_random(target, sizeof target);
    Device dev = open_device();
    cl_mem first = new_buffer(&dev, sizeof middle, NULL);
    cl_mem second = new_buffer(&dev, sizeof target, target);

    size_t zero[3] = {0}, first_at[3] = {7, 4, 1}, second_at[3] = {3, 2, 2}, region[3] = {X, Y, Z};
    CHECK(clEnqueueWriteBufferRect(dev.queue, first, CL_FALSE, first_at, zero, region,
                                   sizeof **middle, sizeof *middle, 0, 0, packed, NO_EVENTS));
    CHECK(clEnqueueCopyBufferRect(dev.queue, first, second, first_at, second_at, region,
                                  sizeof **middle, sizeof *middle, sizeof **target, sizeof *target,
                                  NO_EVENTS));
    CHECK(clEnqueueReadBufferRect(dev.queue, second, CL_TRUE, second_at, zero, region,
                                  sizeof **target, sizeof *target, X, 0, result, NO_EVENTS));
    EXPECT(memcmp(result, packed, sizeof result) == 0);

    for (int z = 0; z < Z; z++)
        for (int y = 0; y < Y; y++)
            memcpy(&target[second_at[2] + z][second_at[1] + y][second_at[0]], packed[z][y], X);
    read_buffer(&dev, second, sizeof whole, whole);
    EXPECT(memcmp(whole, target, sizeof whole) == 0);

    CHECK(clReleaseMemObject(first));
    CHECK(clReleaseMemObject(second));
    close_device(&dev);
    return 0;
}
