/* Device queues, and the queue calls of OpenCL 1.0.
 *
 * A device queue is an ordinary one with a size. Kernels cannot enqueue on it: they declare
 * "typedef ulong queue_t", and an argument of that type receives the size.
 */
#include "driver.h"

static cl_command_queue default_queue;

static cl_command_queue create_queue(cl_context context, cl_device_id device,
                                     const cl_queue_properties *properties, cl_int *status)
{
    cl_ulong flags = 0, size = 16384;
    for (const cl_queue_properties *pair = properties; pair && pair[0]; pair += 2) {
        if (pair[0] == CL_QUEUE_PROPERTIES)
            flags = pair[1];
        if (pair[0] == CL_QUEUE_SIZE)
            size = pair[1];
    }
    if (!(flags & CL_QUEUE_ON_DEVICE))
        return pocl.clCreateCommandQueueWithProperties(context, device, properties, status);
    cl_command_queue queue = pocl.clCreateCommandQueue(context, device, 0, status);
    if (queue)
        *(cl_ulong *)add_note(QUEUE_NOTE, queue, sizeof size) = size;
    if (flags & CL_QUEUE_ON_DEVICE_DEFAULT)
        default_queue = queue;
    return queue;
}

static cl_int get_info(cl_command_queue queue, cl_command_queue_info name, size_t size, void *value,
                       size_t *size_ret)
{
    cl_ulong *queue_size = find_note(QUEUE_NOTE, queue);
    if (name == CL_QUEUE_DEVICE_DEFAULT)
        return ANSWER(cl_command_queue, default_queue);
    if (queue_size && name == CL_QUEUE_SIZE)
        return ANSWER(cl_uint, *queue_size);
    if (queue_size && name == CL_QUEUE_PROPERTIES)
        return ANSWER(cl_command_queue_properties,
                      CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_ON_DEVICE
                          | (queue == default_queue ? CL_QUEUE_ON_DEVICE_DEFAULT : 0));
    return pocl.clGetCommandQueueInfo(queue, name, size, value, size_ret);
}

static cl_int set_default_queue(cl_context context, cl_device_id device, cl_command_queue queue)
{
    (void)context, (void)device;
    return find_note(QUEUE_NOTE, queue) ? CL_SUCCESS : CL_INVALID_COMMAND_QUEUE;
}

static cl_int set_argument(cl_kernel kernel, cl_uint index, size_t size, const void *value)
{
    char type[64] = "";
    pocl.clGetKernelArgInfo(kernel, index, CL_KERNEL_ARG_TYPE_NAME, sizeof type, type, NULL);
    if (strcmp(type, "queue_t") != 0 || size != sizeof(cl_command_queue) || !value)
        return pocl.clSetKernelArg(kernel, index, size, value);
    cl_ulong *queue_size = find_note(QUEUE_NOTE, *(const cl_command_queue *)value);
    if (!queue_size)
        return CL_INVALID_DEVICE_QUEUE;
    return pocl.clSetKernelArg(kernel, index, sizeof *queue_size, queue_size);
}

/* PoCL's queues cannot change, so only a request that changes nothing succeeds. */
static cl_int set_property(cl_command_queue queue, cl_command_queue_properties bits, cl_bool enable,
                           cl_command_queue_properties *old)
{
    cl_command_queue_properties now;
    cl_int status = pocl.clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof now, &now, NULL);
    if (status != CL_SUCCESS)
        return status;
    if (old)
        *old = now;
    return (now & bits) == (enable ? bits : 0) ? CL_SUCCESS : CL_INVALID_QUEUE_PROPERTIES;
}

static cl_int enqueue_wait(cl_command_queue queue, cl_uint count, const cl_event *events)
{
    if (count == 0 || !events)
        return CL_INVALID_VALUE;
    return pocl.clEnqueueBarrierWithWaitList(queue, count, events, NULL);
}

void add_queues(cl_icd_dispatch *table)
{
    table->clCreateCommandQueueWithProperties = create_queue;
    table->clSetDefaultDeviceCommandQueue = set_default_queue;
    table->clGetCommandQueueInfo = get_info;
    table->clSetKernelArg = set_argument;
    table->clSetCommandQueueProperty = set_property;
    table->clEnqueueWaitForEvents = enqueue_wait;
}
