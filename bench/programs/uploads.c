/* uploads PLATFORM MEGABYTES TIMES MODE: sends a block of noise TIMES times, and prints the
 * seconds that took. MODE is `new` (other bytes each time), `same`, or else the path of a file to
 * write the new bytes to. At the end it reads the buffer back. */
#include "bench.h"

#include <fcntl.h>

enum { WORDS_PER_PAGE = 512 };

static void fill_noise(uint64_t *words, size_t count)
{
    uint64_t state = random_uint() | 1ull << 32;
    for (size_t i = 0; i < count; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        words[i] = state ^= state << 17;
    }
}

int main(int argc, char **argv)
{
    EXPECT(argc == 5);
    Device dev = open_platform(argv[1]);
    size_t size = atol(argv[2]) * 1000000, count = size / sizeof(uint64_t);
    int times = atoi(argv[3]), same = !strcmp(argv[4], "same"), file = -1;
    if (!same && strcmp(argv[4], "new"))
        EXPECT((file = open(argv[4], O_WRONLY | O_CREAT | O_EXCL, 0600)) >= 0);
    cl_ulong largest;
    CHECK(clGetDeviceInfo(dev.id, CL_DEVICE_MAX_MEM_ALLOC_SIZE, sizeof largest, &largest, NULL));
    require_feature(size <= largest, "buffers of this size");
    uint64_t *words = malloc(size);
    EXPECT(words);
    fill_noise(words, count);
    cl_mem buffer = new_buffer(&dev, size, NULL);

    double start = seconds_now();
    for (int time = 0; time < times; time++) {
        for (size_t i = 0; i < count && !same; i += WORDS_PER_PAGE)
            words[i]++;
        if (file >= 0)
            EXPECT(write(file, words, size) == (ssize_t)size);
        else
            CHECK(clEnqueueWriteBuffer(dev.queue, buffer, CL_TRUE, 0, size, words, 0, NULL, NULL));
    }
    printf("%.9f\n", seconds_now() - start);

    if (file < 0)
        read_buffer(&dev, buffer, size, words);
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
}
