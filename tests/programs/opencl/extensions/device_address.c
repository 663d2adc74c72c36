/* cl_ext_buffer_device_address. A kernel is given one buffer by an address in its middle, and reaches
 * another through a pointer that is stored there. It works in rounds of one launch.
 */
#include "support.h"
#include "../../rounds.h"

enum { HAS_ADDRESS = 0x5000, ADDRESS = 0x5001, DEVICE_POINTERS = 0x5002 }; /* older headers lack them */

static const char source[] =
    "kernel void follow(global ulong *link) {\n"
    "    global uint *data = (global uint *)*link;\n"
    "    data[get_global_id(0)] = data[get_global_id(0)] * 5 + 3;\n"
    "}\n";

static cl_mem addressed_buffer(Device *dev, size_t size, void *data)
{
    return CREATE(clCreateBufferWithProperties, dev->context, (cl_mem_properties[]){HAS_ADDRESS, CL_TRUE, 0},
                  CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, size, data);
}

int main(void)
{
    Device dev = open_device();
    cl_int (*set_pointer)(cl_kernel, cl_uint, cl_ulong) = require_function(&dev, "clSetKernelArgDevicePointerEXT");
    cl_kernel kernel = build_kernel(&dev, source, "follow", NULL);
    do {
        Block model = random_block();
        cl_mem data = addressed_buffer(&dev, sizeof model, &model);
        cl_ulong links[2] = {0, QUERY(cl_ulong, clGetMemObjectInfo, data, ADDRESS)};
        cl_mem holder = addressed_buffer(&dev, sizeof links, links);
        CHECK(set_pointer(kernel, 0, QUERY(cl_ulong, clGetMemObjectInfo, holder, ADDRESS) + sizeof *links));
        CHECK(clSetKernelExecInfo(kernel, DEVICE_POINTERS, sizeof *links, &links[1]));
        launch(&dev, kernel, WORDS);
        expect_buffer(&dev, data, stepped(model));
        CHECK(clReleaseMemObject(holder));
        CHECK(clReleaseMemObject(data));
    } while (next_round());
    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
