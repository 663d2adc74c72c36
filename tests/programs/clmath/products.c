/* Scalars of every type reach the library unchanged, by the old names and the new. */
#include "common.h"

#include "blas.h"

#define MULTIPLY(name, Scalar)                                                                    \
    {                                                                                             \
        PART(Scalar) parts[] = {1.5, 2.5, 3.5, 4.5};                                              \
        Scalar given[2], got[2];                                                                  \
        cl_event done;                                                                            \
        memcpy(given, parts, sizeof given);                                                       \
        CHECK(name(clblasColumnMajor, clblasNoTrans, clblasTrans, 2, 3, 4, given[0], a, 5, 6, a,  \
                   7, 8, given[1], c, 0, 9, 1, &dev.queue, 0, NULL, &done));                      \
        CHECK(clWaitForEvents(1, &done));                                                         \
        CHECK(clReleaseEvent(done));                                                              \
        read_buffer(&dev, c, sizeof got, got);                                                    \
        EXPECT(memcmp(got, given, sizeof got) == 0);                                              \
    }
#define PART(Scalar) typeof(_Generic((Scalar){0}, cl_float: 0.f, cl_float2: 0.f, default: 0.))

int main(void)
{
    Device dev = open_device();
    cl_mem a = new_buffer(&dev, 64, NULL), c = new_buffer(&dev, 64, NULL);
    CHECK(clAmdBlasSetup());
    CHECK(clblasSetup());
    EACH_GEMM(MULTIPLY)
    EXPECT_STATUS(clblasInvalidDim,
                  clblasSgemm(0, 0, 0, 0, 0, 0, 0, a, 0, 0, a, 0, 0, 0, c, 0, 0, 0, NULL, 0, NULL, NULL));
    clblasTeardown();
    clAmdBlasTeardown();
    CHECK(clReleaseMemObject(a));
    CHECK(clReleaseMemObject(c));
    close_device(&dev);
    return 0;
}
