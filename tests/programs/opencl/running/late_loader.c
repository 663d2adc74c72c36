/* It has no OpenCL in it until its second round. */
#include "reloading.h"
#include "../../rounds.h"

int main(void)
{
    while (next_round())
        round_trip_through(load_opencl());
    return 0;
}
