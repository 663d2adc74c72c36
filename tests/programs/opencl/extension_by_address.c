/* clIcdGetPlatformIDsKHR, which the loader does not export, called through the address that the
 * driver hands out. A recorder must trace that call, and leave an unknown name's NULL alone.
 */
#include "support.h"
#include <CL/cl_ext.h>

int main(void)
{
    Device dev = open_device();
    EXPECT(!clGetExtensionFunctionAddress("clNoSuchFunctionNOBODY"));
    EXPECT(!clGetExtensionFunctionAddressForPlatform(dev.platform, "clNoSuchFunctionNOBODY"));

    cl_platform_id platforms[MAX_PLATFORMS];
    cl_uint count;
    CHECK(BY_ADDRESS(&dev, clIcdGetPlatformIDsKHR)(0, NULL, &count));
    EXPECT(count >= 1 && count <= MAX_PLATFORMS);
    CHECK(BY_ADDRESS(&dev, clIcdGetPlatformIDsKHR)(count, platforms, NULL));

    cl_device_id id;
    CHECK(clGetDeviceIDs(platforms[0], CL_DEVICE_TYPE_ALL, 1, &id, NULL));
    Device found = open_other(platforms[0], id);
    check_round_trip(&found);
    close_device(&found);
    close_device(&dev);
    return 0;
}
