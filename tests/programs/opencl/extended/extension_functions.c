/* Extension functions that stand for core ones or only ask something, and a query that no table has. */
#include "extended.h"

static const char il[] = "\x03\x02\x23\x07" STEP_SOURCE;

typedef cl_mem CreateBufferNV(cl_context, cl_mem_flags, cl_bitfield, size_t, void *, cl_int *);

int main(int count, char **words)
{
    Device dev = open_extended();
    if (count > 1 && !strcmp(words[1], "foreign")) { /* device memory that another API allocated */
        CHECK(BY_ADDRESS(&dev, clEnqueueMemsetINTEL)(dev.queue, (void *)0x1000, 7, 64, NO_EVENTS));
        return clFinish(dev.queue);
    }
    CHECK(clReleaseCommandQueue(dev.queue));
    dev.queue = CREATE(BY_ADDRESS(&dev, clCreateCommandQueueWithPropertiesKHR), dev.context, dev.id,
                       (cl_queue_properties[]){CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0});
    cl_program program = CREATE(BY_ADDRESS(&dev, clCreateProgramWithILKHR), dev.context, il, sizeof il - 1);
    build_program(&dev, program, NULL);
    cl_kernel kernel = CREATE(clCreateKernel, program, "step_all");

    Block model = random_block();
    CreateBufferNV *create = require_function(&dev, "clCreateBufferNV");
    cl_mem buffer = CREATE(create, dev.context, CL_MEM_COPY_HOST_PTR, 1, sizeof model, &model);
    CHECK(BY_ADDRESS(&dev, clEnqueueMigrateMemObjectEXT)(dev.queue, 1, &buffer, 0, NO_EVENTS));
    SET_ARG(kernel, 0, buffer);
    size_t global = WORDS, local;
    CHECK(BY_ADDRESS(&dev, clGetKernelSuggestedLocalWorkSizeKHR)(dev.queue, kernel, 1, NULL, &global, &local));
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &global, &local, NO_EVENTS));
    expect_buffer(&dev, buffer, stepped(model));

    void *shared = new_svm(&dev, 0, sizeof model);
    CHECK(BY_ADDRESS(&dev, clEnqueueMemsetINTEL)(dev.queue, shared, 7, sizeof model, NO_EVENTS));
    CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, &model, shared, sizeof model, NO_EVENTS));
    EXPECT(model.word[WORDS - 1] == 0x07070707);

    int answer;
    char name[64];
    CHECK(((cl_int(*)(int *))require_function(&dev, "clGetAnswerMOCK"))(&answer));
    EXPECT(answer == 42);
    cl_int (*ask_loader)(cl_uint, size_t, void *, size_t *) = clGetExtensionFunctionAddress("clGetICDLoaderInfoOCLICD");
    CHECK(ask_loader(3, sizeof name, name, NULL));

    clSVMFree(dev.context, shared);
    CHECK(clReleaseMemObject(buffer));
    CHECK(clReleaseKernel(kernel));
    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
