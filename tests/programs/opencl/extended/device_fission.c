/* Sub-devices made by the extension that came before the core calls. A recorder must treat them as
 * devices all the same.
 */
#include "extended.h"

int main(void)
{
    Device root = open_extended();
    cl_uint units = QUERY(cl_uint, clGetDeviceInfo, root.id, CL_DEVICE_MAX_COMPUTE_UNITS), count;
    require_feature(units >= 2, "sub-devices");
    cl_device_partition_property_ext equally[] = {CL_DEVICE_PARTITION_EQUALLY_EXT, 1, 0};
    cl_device_id parts[units];
    CHECK(clCreateSubDevicesEXT(root.id, equally, units, parts, &count));
    EXPECT(count == units);
    CHECK(clRetainDeviceEXT(parts[1]));
    CHECK(clReleaseDeviceEXT(parts[1]));

    Device dev = open_other(root.platform, parts[1]);
    check_round_trip(&dev);
    close_device(&dev);
    close_device(&root);
    return 0;
}
