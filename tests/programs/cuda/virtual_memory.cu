// Physical memory keeps its bytes while it is unmapped, and is then mapped at another address.
#include <cuda.h>

#include "check.cuh"

int main()
{
    Values input = random_values();
    int *source = on_device(input);
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED};
    properties.location = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    const CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t page;
    CUdeviceptr base;
    CUmemGenericAllocationHandle physical;
    CHECK(cuMemGetAllocationGranularity(&page, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM));
    CHECK(cuMemAddressReserve(&base, 2 * page, 0, 0, 0));
    CHECK(cuMemCreate(&physical, page, &properties, 0));

    CHECK(cuMemMap(base, page, 0, physical, 0));
    CHECK(cuMemSetAccess(base, page, &access, 1));
    scale<<<BLOCKS, THREADS>>>(reinterpret_cast<int *>(base), source, 2);
    CHECK(cudaDeviceSynchronize());
    CHECK(cuMemUnmap(base, page));
    CHECK(cuMemMap(base + page, page, 0, physical, 0));
    CHECK(cuMemSetAccess(base + page, page, &access, 1));
    CHECK(cuMemRelease(physical));
    scale<<<BLOCKS, THREADS>>>(source, reinterpret_cast<int *>(base + page), 3);
    Values result = from_device(source);
    EXPECT_EACH(result[i] == 6 * input[i]);
}
