/* Rectangles of buffers and images whose rows each end at an inaccessible page. A recorder must
 * touch the rows alone: not what precedes the host origin, the gaps, or the last row's padding.
 */
#include "support.h"

enum { BYTES = 64, ROWS = 3, SLICES = 2, ROW = 2 * PAGE, SLICE = (ROWS + 1) * ROW };

/* From the start of the reserved area to the first byte. */
static const size_t host_at[3] = {PAGE - BYTES, 1, 1};
enum { FIRST = SLICE + ROW + PAGE - BYTES };

static char *row_at(char *area, int index)
{
    return area + FIRST + index / ROWS * SLICE + index % ROWS * ROW;
}

static char *guarded_area(void)
{
    char *area = new_pages((SLICES + 2) * SLICE, PROT_NONE);
    for (int i = 0; i < SLICES * ROWS; i++) {
        EXPECT(mprotect(row_at(area, i) + BYTES - PAGE, PAGE, PROT_READ | PROT_WRITE) == 0);
        fill_random(row_at(area, i), BYTES);
    }
    return area;
}

static void expect_same_rows(char *one, char *other)
{
    for (int i = 0; i < SLICES * ROWS; i++)
        EXPECT(memcmp(row_at(one, i), row_at(other, i), BYTES) == 0);
}

int main(void)
{
    Device dev = open_device();
    require_images(&dev);
    cl_mem buffer = new_buffer(&dev, SLICES * ROWS * BYTES, NULL);
    cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    cl_image_desc desc = {.image_type = CL_MEM_OBJECT_IMAGE3D, .image_width = BYTES / 4,
                          .image_height = ROWS, .image_depth = SLICES};
    cl_mem image = CREATE(clCreateImage, dev.context, 0, &format, &desc, NULL);
    size_t zero[3] = {0}, bytes[3] = {BYTES, ROWS, SLICES}, pixels[3] = {BYTES / 4, ROWS, SLICES};

    for (cl_bool blocking = CL_FALSE; blocking <= CL_TRUE; blocking++) {
        char *in = guarded_area(), *from_buffer = guarded_area(), *from_image = guarded_area();
        CHECK(clEnqueueWriteBufferRect(dev.queue, buffer, blocking, zero, host_at, bytes, 0, 0, ROW,
                                       SLICE, in, NO_EVENTS));
        CHECK(clEnqueueReadBufferRect(dev.queue, buffer, blocking, zero, host_at, bytes, 0, 0, ROW,
                                      SLICE, from_buffer, NO_EVENTS));
        CHECK(clEnqueueWriteImage(dev.queue, image, blocking, zero, pixels, ROW, SLICE, in + FIRST,
                                  NO_EVENTS));
        CHECK(clEnqueueReadImage(dev.queue, image, blocking, zero, pixels, ROW, SLICE,
                                 from_image + FIRST, NO_EVENTS));
        CHECK(clFinish(dev.queue));
        expect_same_rows(in, from_buffer);
        expect_same_rows(in, from_image);
    }
    CHECK(clReleaseMemObject(image));
    CHECK(clReleaseMemObject(buffer));
    close_device(&dev);
    return 0;
}
