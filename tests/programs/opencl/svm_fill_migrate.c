/* Shared memory filled in two halves, migrated, and read through a non-blocking map of its middle.
 * A replayer must translate interior pointers, also those in the array given to the migration.
 */
#include "support.h"

enum { HALF = WORDS / 2, SIZE = HALF * sizeof(cl_uint) };

int main(void)
{
    Device dev = open_device();
    require_version(&dev, 210);
    require_svm(&dev, CL_DEVICE_SVM_COARSE_GRAIN_BUFFER);
    cl_uint *words = new_svm(&dev, 0, 2 * SIZE), low = random_uint(), high = random_uint();
    CHECK(clEnqueueSVMMemFill(dev.queue, words, &low, sizeof low, SIZE, NO_EVENTS));
    CHECK(clEnqueueSVMMemFill(dev.queue, words + HALF, &high, sizeof high, SIZE, NO_EVENTS));

    const void *parts[2] = {words, words + HALF};
    size_t sizes[2] = {SIZE, SIZE};
    CHECK(clEnqueueSVMMigrateMem(dev.queue, 2, parts, sizes, 0, NO_EVENTS));
    CHECK(clEnqueueSVMMigrateMem(dev.queue, 1, parts, NULL, CL_MIGRATE_MEM_OBJECT_HOST, NO_EVENTS));

    cl_uint *middle = words + HALF / 2;
    CHECK(clEnqueueSVMMap(dev.queue, CL_FALSE, CL_MAP_READ, middle, SIZE, NO_EVENTS));
    CHECK(clFinish(dev.queue));
    for (int i = 0; i < HALF; i++)
        EXPECT(middle[i] == (i < HALF / 2 ? low : high));
    CHECK(clEnqueueSVMUnmap(dev.queue, middle, NO_EVENTS));
    CHECK(clFinish(dev.queue));

    clSVMFree(dev.context, words);
    close_device(&dev);
    return 0;
}
