/* Uses every traced FFT function by its old name, as OpenCV does: looked up in a library that is
 * loaded late. The transform of an impulse is flat. */
#include "common.h"

#include <clFFT.h>
#include <dlfcn.h>

#define FFT(name, ...) \
    CHECK(((typeof(clfft##name) *)dlsym(library, "clAmdFft" #name))(__VA_ARGS__))

enum { N = 16 };

int main(int argc, char **argv)
{
    Device dev = open_device();
    void *library = dlopen(argv[argc - 1], RTLD_NOW);
    EXPECT(library);
    float real[N] = {1}, imaginary[N] = {0}, result[N][2];
    cl_mem planes[] = {new_buffer(&dev, sizeof real, real), new_buffer(&dev, sizeof real, imaginary)};
    cl_mem output = new_buffer(&dev, sizeof result, NULL);

    clfftSetupData setup = {0};
    clfftPlanHandle plan;
    size_t length = N, stride = 1, scratch_size;
    FFT(GetVersion, &setup.major, &setup.minor, &setup.patch);
    FFT(Setup, &setup);
    FFT(CreateDefaultPlan, &plan, dev.context, CLFFT_1D, &length);
    FFT(SetPlanPrecision, plan, CLFFT_SINGLE);
    FFT(SetLayout, plan, CLFFT_COMPLEX_PLANAR, CLFFT_COMPLEX_INTERLEAVED);
    FFT(SetResultLocation, plan, CLFFT_OUTOFPLACE);
    FFT(SetPlanBatchSize, plan, 1);
    FFT(SetPlanInStride, plan, CLFFT_1D, &stride);
    FFT(SetPlanOutStride, plan, CLFFT_1D, &stride);
    FFT(SetPlanDistance, plan, N, N);
    FFT(SetPlanScale, plan, CLFFT_FORWARD, 0.5f);
    FFT(BakePlan, plan, 1, &dev.queue, NULL, NULL);
    FFT(GetTmpBufSize, plan, &scratch_size);
    FFT(EnqueueTransform, plan, CLFFT_FORWARD, 1, &dev.queue, 0, NULL, NULL, planes, &output, NULL);
    read_buffer(&dev, output, sizeof result, result);
    for (int i = 0; i < N; i++)
        EXPECT(result[i][0] == 0.5f && result[i][1] == 0);
    FFT(DestroyPlan, &plan);
    FFT(Teardown);

    CHECK(clReleaseMemObject(planes[0]));
    CHECK(clReleaseMemObject(planes[1]));
    CHECK(clReleaseMemObject(output));
    close_device(&dev);
    return 0;
}
