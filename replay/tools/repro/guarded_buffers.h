/* Shows an OpenCL kernel's use of bytes outside its buffers, or of bytes that nobody wrote. Those
 * bytes hold `filling`, which differs from run to run, and so results must not depend on them. */

enum { GUARD = 1 << 22, MOST_BUFFERS = 256 };

static struct Guarded {
    cl_context context;
    cl_mem whole;
    size_t size;
} guarded[MOST_BUFFERS];
static size_t guarded_count;

static int varies_guards; /* otherwise they hold zeros */
static int fills_next_buffer; /* otherwise it starts as zeros */

/* Each has its own, so that a copy from one guard to another shows. */
static inline unsigned char guard_byte(size_t buffer, int side)
{
    return varies_guards && filling ? filling - (2 * buffer + side) % 24 * (filling != 0xFF) : 0;
}

static inline cl_mem guarded_buffer(cl_context context, cl_mem_flags flags, size_t size, void *host,
                                    cl_int *error)
{
    if (guarded_count == MOST_BUFFERS)
        fail("there are too many buffers to guard");
    char *bytes = room(size + 2 * GUARD, 0);
    memset(bytes, guard_byte(guarded_count, 0), GUARD);
    memset(bytes + GUARD, fills_next_buffer ? filling : 0, size);
    memset(bytes + GUARD + size, guard_byte(guarded_count, 1), GUARD);
    fills_next_buffer = 0;
    if (host)
        memcpy(bytes + GUARD, host, size);
    cl_mem whole = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, size + 2 * GUARD, bytes, error);
    guarded[guarded_count++] = (struct Guarded){context, whole, size};
    flags &= CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;
    cl_buffer_region middle = {GUARD, size};
    return whole ? clCreateSubBuffer(whole, flags, CL_BUFFER_CREATE_TYPE_REGION, &middle, error) : NULL;
}

#define clCreateBuffer guarded_buffer

static inline void check_guards(void)
{
    static unsigned char bytes[GUARD];
    for (size_t i = 0; i < guarded_count; i++) {
        cl_device_id devices[64];
        CHECK(clGetContextInfo(guarded[i].context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
        cl_command_queue queue = clCreateCommandQueue(guarded[i].context, devices[0], 0, NULL);
        for (int side = 0; side < 2; side++) {
            size_t start = side * (GUARD + guarded[i].size);
            CHECK(clEnqueueReadBuffer(queue, guarded[i].whole, 1, start, GUARD, bytes, 0, NULL, NULL));
            for (size_t at = 0; at < GUARD; at++)
                if (bytes[at] != guard_byte(i, side))
                    fail("a kernel wrote %s of a buffer of %zu bytes",
                         side ? "past the end" : "before the start", guarded[i].size);
        }
    }
}
