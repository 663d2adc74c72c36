/* A loop that is long enough for the replay to issue its calls natively. Build options plant faults
 * in step 70: -DWRONG, -DCRASH, and -DNARROW, with which the driver refuses the launches. */
#include "common.h"

enum { N = 64, STEPS = 120 };

static const char *source =
    "#ifdef NARROW\n"
    "__attribute__((reqd_work_group_size(1, 1, 1)))\n"
    "#endif\n"
    "kernel void stir(global const uint *in, global uint *out, local uint *spare, ulong wide, int step)\n"
    "{\n"
    "    size_t i = get_global_id(0);\n"
    "    spare[get_local_id(0)] = in[i] * 3 + step + (wide >> 32);\n"
    "    out[i] = spare[get_local_id(0)];\n"
    "#if defined WRONG\n"
    "    out[i] += step == 70;\n"
    "#elif defined CRASH\n"
    "    out[i + ((size_t)(step == 70) << 44)] = 1;\n"
    "#endif\n"
    "}\n";

int main(void)
{
    cl_uint values[2 * N];
    fill_random(values, sizeof values);
    Device device = open_device();
    cl_kernel stir = build_kernel(&device, source, "stir", "");
    /* The kernel writes only half of the second, so the rest must have been poisoned. */
    cl_mem buffers[] = {new_buffer(&device, sizeof values, values),
                        new_buffer(&device, sizeof values, NULL)};
    cl_event last = NULL;
    for (int step = 0; step < STEPS; step++) {
        cl_ulong wide = (cl_ulong)step << 33;
        size_t global = N, local = step % 2 ? 8 : 16, size;
        SET_ARG(stir, 0, buffers[step % 2]);
        SET_ARG(stir, 1, buffers[1 - step % 2]);
        CHECK(clSetKernelArg(stir, 2, local * sizeof(cl_uint), NULL));
        SET_ARG(stir, 3, wide);
        SET_ARG(stir, 4, step);
        CHECK(clGetMemObjectInfo(buffers[0], CL_MEM_SIZE, sizeof size, &size, NULL));
        if (last)
            CHECK(clReleaseEvent(last));
        CHECK(clEnqueueNDRangeKernel(device.queue, stir, 1, NULL, &global, &local, 0, NULL, &last));
        if (step % 50 == 49)
            CHECK(clFinish(device.queue));
    }
    /* These take their event and their arguments from the loop. */
    CHECK(clWaitForEvents(1, &last));
    size_t global = N, local = 8;
    CHECK(clEnqueueNDRangeKernel(device.queue, stir, 1, NULL, &global, &local, 1, &last, NULL));
    read_buffer(&device, buffers[0], sizeof values, values);
    read_buffer(&device, buffers[1], sizeof values, values);
    return 0;
}
