/* The loader opened, used and closed three times. A recorder must trace every round, and leave no
 * hook that points into a copy that has gone.
 */
#include "reloading.h"

int main(void)
{
    for (int round = 0; round < 3; round++) {
        void *library = load_opencl();
        round_trip_through(library);
        EXPECT(dlclose(library) == 0);
    }
    return 0;
}
