/* A pipe is a buffer that starts as zeros: a count, then the packets. PoCL's compiler has no pipes,
 * so kernels take it as a global pointer.
 */
#include "driver.h"

typedef struct { cl_uint packet_size, packets; } Pipe;

static cl_mem create_pipe(cl_context context, cl_mem_flags flags, cl_uint packet_size,
                          cl_uint packets, const cl_pipe_properties *properties, cl_int *status)
{
    (void)flags, (void)properties;
    if (packet_size == 0 || packets == 0) {
        report_error(context, "a pipe cannot be empty");
        return refuse(CL_INVALID_PIPE_SIZE, status);
    }
    size_t size = sizeof(cl_uint) + (size_t)packet_size * packets;
    void *zeros = calloc(1, size);
    cl_mem pipe = pocl.clCreateBuffer(context, CL_MEM_COPY_HOST_PTR | CL_MEM_HOST_NO_ACCESS, size,
                                      zeros, status);
    free(zeros);
    if (pipe) {
        *(Pipe *)add_note(PIPE_NOTE, pipe, sizeof(Pipe)) = (Pipe){packet_size, packets};
        drop_note_with(pipe);
    }
    return pipe;
}

static cl_int get_pipe_info(cl_mem pipe, cl_pipe_info name, size_t size, void *value,
                            size_t *size_ret)
{
    Pipe *note = find_note(PIPE_NOTE, pipe);
    if (!note)
        return CL_INVALID_MEM_OBJECT;
    if (name == CL_PIPE_PACKET_SIZE)
        return ANSWER(cl_uint, note->packet_size);
    if (name == CL_PIPE_MAX_PACKETS)
        return ANSWER(cl_uint, note->packets);
    return CL_INVALID_VALUE;
}

static cl_int get_memory_info(cl_mem memory, cl_mem_info name, size_t size, void *value,
                              size_t *size_ret)
{
    if (name == CL_MEM_TYPE && find_note(PIPE_NOTE, memory))
        return ANSWER(cl_mem_object_type, CL_MEM_OBJECT_PIPE);
    return pocl.clGetMemObjectInfo(memory, name, size, value, size_ret);
}

void add_pipes(cl_icd_dispatch *table)
{
    table->clCreatePipe = create_pipe;
    table->clGetPipeInfo = get_pipe_info;
    table->clGetMemObjectInfo = get_memory_info;
}
