/* The loader opened and closed with no call, as a probe for OpenCL does, then opened for use. A
 * recorder must hook the second copy, which may lie at the same address as the first.
 */
#include "reloading.h"

int main(void)
{
    EXPECT(dlclose(load_opencl()) == 0);
    round_trip_through(load_opencl());
    return 0;
}
