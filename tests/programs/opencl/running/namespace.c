/* Loads OpenCL by dlmopen: in round 0 or 1, as its first argument says; and into a new
 * namespace, or with a second argument into the first one. */
#define _GNU_SOURCE
#include "reloading.h"
#include "../../rounds.h"

int main(int count, char **words)
{
    if (atoi(words[1]))
        next_round();
    void *library = dlmopen(count > 2 ? LM_ID_BASE : LM_ID_NEWLM, "libOpenCL.so.1", RTLD_NOW);
    EXPECT(library);
    do {
        cl_uint platforms;
        DYNAMIC(clGetPlatformIDs)(0, NULL, &platforms);
    } while (next_round());
    if (count == 2)
        round_trip_through(load_opencl());
    return 0;
}
