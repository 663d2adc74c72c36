/* target_blocks KIND COUNT: as blocks.c, for OpenMP. KIND is `allocations` or `maps`. */
#include <omp.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
    int device = omp_get_default_device(), host = omp_get_initial_device();
    for (int step = 0; argc == 3 && step < atoi(argv[2]); step++) {
        int *values = calloc(16, sizeof *values);
        values[0] = step;
        if (!strcmp(argv[1], "allocations")) {
            int *block = omp_target_alloc(64, device);
            omp_target_memcpy(block, values, 64, 0, 0, device, host);
#pragma omp target is_device_ptr(block)
            block[1] = block[0] + 1;
            omp_target_memcpy(values, block, 64, 0, 0, host, device);
        } else {
#pragma omp target enter data map(to : values[:16])
#pragma omp target map(always, from : values[:16])
            values[1] = values[0] + 1;
        }
    }
}
