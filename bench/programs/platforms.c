/* Lists the platforms that have a device, as `Platform` in workbench.py. */
#include "common.h"

int main(void)
{
    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count = 0, devices_before = 0;
    clGetPlatformIDs(MAX_PLATFORMS, platforms, &count);
    for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
        char platform[256], name[256];
        cl_device_id device;
        cl_device_type type;
        cl_uint devices;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 1, &device, &devices) != CL_SUCCESS)
            continue;
        CHECK(clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof platform, platform, NULL));
        CHECK(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name, name, NULL));
        CHECK(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL));
        printf("%u\t%s\t%u\t%s\t%s\n", i, platform, devices_before, name,
               type & CL_DEVICE_TYPE_GPU ? "GPU" : "other");
        devices_before += devices;
    }
}
