/* blocks PLATFORM KIND COUNT: makes COUNT small blocks that all stay alive, and launches a kernel on
 * each. KIND is `buffers`, `mappings` (buffers that stay mapped) or `svm`. */
#include "bench.h"

int main(int argc, char **argv)
{
    EXPECT(argc == 4);
    Device dev = open_platform(argv[1]);
    cl_kernel kernel = build_adder(&dev);
    for (cl_int step = 1, values[16] = {0}; step <= atoi(argv[3]); step++) {
        SET_ARG(kernel, 1, step);
        if (!strcmp(argv[2], "svm")) {
            void *block = clSVMAlloc(dev.context, CL_MEM_READ_WRITE, sizeof values, 0);
            CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, block, values, sizeof values, 0, NULL, NULL));
            CHECK(clSetKernelArgSVMPointer(kernel, 0, block));
            launch(&dev, kernel, 16);
            CHECK(clEnqueueSVMMemcpy(dev.queue, CL_TRUE, values, block, sizeof values, 0, NULL, NULL));
            continue;
        }
        cl_mem buffer = new_buffer(&dev, sizeof values, values);
        SET_ARG(kernel, 0, buffer);
        launch(&dev, kernel, 16);
        if (!strcmp(argv[2], "mappings"))
            CREATE(clEnqueueMapBuffer, dev.queue, buffer, CL_TRUE, CL_MAP_READ, 0, sizeof values, 0,
                   NULL, NULL);
        else
            read_buffer(&dev, buffer, sizeof values, values);
    }
}
