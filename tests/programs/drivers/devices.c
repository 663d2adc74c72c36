/* The features that the device claims, its clock, sub-groups, and cl_ext_device_fission. */
#include "driver.h"
#include <time.h>

static cl_int get_extensions(cl_device_id device, size_t size, void *value, size_t *size_ret)
{
    static const char added[] = " cl_khr_gl_sharing cl_khr_gl_event cl_khr_egl_image"
                                " cl_khr_egl_event cl_khr_subgroups cl_ext_device_fission"
                                " cl_nv_create_buffer cl_khr_il_program cl_khr_suggested_local_work_size"
                                " cl_khr_mipmap_image";
    char names[8192];
    cl_int status = pocl.clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, sizeof names - sizeof added,
                                         names, NULL);
    if (status != CL_SUCCESS)
        return status;
    strcat(names, added);
    return ANSWER_TEXT(names);
}

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t size, void *value,
                              size_t *size_ret)
{
    switch (name) {
    case CL_DEVICE_EXTENSIONS:
        return get_extensions(device, size, value, size_ret);
    case CL_DEVICE_NAME:
        return ANSWER_TEXT("Test device");
    case CL_DEVICE_IL_VERSION:
        return ANSWER_TEXT("SPIR-V_1.0");
    case CL_DEVICE_BUILT_IN_KERNELS:
        return ANSWER_TEXT("step_all");
    case CL_DEVICE_PIPE_SUPPORT:
        return ANSWER(cl_bool, CL_TRUE);
    case CL_DEVICE_MAX_NUM_SUB_GROUPS:
    case CL_DEVICE_MAX_ON_DEVICE_QUEUES:
        return ANSWER(cl_uint, 16);
    case CL_DEVICE_DEVICE_ENQUEUE_CAPABILITIES:
        return ANSWER(cl_bitfield, CL_DEVICE_QUEUE_SUPPORTED | CL_DEVICE_QUEUE_REPLACEABLE_DEFAULT);
    default:
        return pocl.clGetDeviceInfo(device, name, size, value, size_ret);
    }
}

static cl_int get_host_timer(cl_device_id device, cl_ulong *host_time)
{
    (void)device;
    struct timespec now;
    if (!host_time)
        return CL_INVALID_VALUE;
    clock_gettime(CLOCK_MONOTONIC, &now);
    *host_time = now.tv_sec * 1000000000ull + now.tv_nsec;
    return CL_SUCCESS;
}

static cl_int get_both_timers(cl_device_id device, cl_ulong *device_time, cl_ulong *host_time)
{
    cl_int status = get_host_timer(device, device_time);
    return status == CL_SUCCESS ? get_host_timer(device, host_time) : status;
}

/* Each row of a work-group counts as one sub-group. */
static cl_int get_sub_group_info(cl_kernel kernel, cl_device_id device,
                                 cl_kernel_sub_group_info name, size_t input_size,
                                 const void *input, size_t size, void *value, size_t *size_ret)
{
    (void)kernel, (void)device;
    size_t group[3] = {1, 1, 1};
    if (!input || input_size == 0 || input_size > sizeof group)
        return CL_INVALID_VALUE;
    memcpy(group, input, input_size);
    if (name == CL_KERNEL_MAX_SUB_GROUP_SIZE_FOR_NDRANGE)
        return ANSWER(size_t, group[0]);
    if (name == CL_KERNEL_SUB_GROUP_COUNT_FOR_NDRANGE)
        return ANSWER(size_t, group[1] * group[2]);
    return CL_INVALID_VALUE;
}

static cl_int create_sub_devices(cl_device_id device, const cl_device_partition_property_ext *how,
                                 cl_uint room, cl_device_id *parts, cl_uint *count)
{
    if (!how || how[0] != CL_DEVICE_PARTITION_EQUALLY_EXT)
        return CL_INVALID_VALUE;
    cl_device_partition_property equally[] = {CL_DEVICE_PARTITION_EQUALLY, how[1], 0};
    return pocl.clCreateSubDevices(device, equally, room, parts, count);
}

void add_devices(cl_icd_dispatch *table)
{
    table->clGetDeviceInfo = get_device_info;
    table->clGetHostTimer = get_host_timer;
    table->clGetDeviceAndHostTimer = get_both_timers;
    table->clGetKernelSubGroupInfo = get_sub_group_info;
    table->clGetKernelSubGroupInfoKHR = get_sub_group_info;
    table->clCreateSubDevicesEXT = create_sub_devices;
    table->clRetainDeviceEXT = pocl.clRetainDevice;
    table->clReleaseDeviceEXT = pocl.clReleaseDevice;
}
