/* Shows an OpenCL kernel's use of bytes outside its buffers, or of bytes that nobody wrote. Those
 * bytes hold `filling`, which differs from run to run, and so results must not depend on them. */

enum { GUARD = 1 << 22, MOST_BUFFERS = 256 };

static struct Guarded {
    cl_context context;
    cl_command_queue queue;
    cl_mem whole, middle;
    size_t size;
    int is_read_only;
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
    cl_device_id devices[64];
    CHECK(clGetContextInfo(context, CL_CONTEXT_DEVICES, sizeof devices, devices, NULL));
    struct Guarded *new = &guarded[guarded_count++];
    *new = (struct Guarded){context, .size = size, .is_read_only = !!(flags & CL_MEM_READ_ONLY)};
    CREATE(new->queue = clCreateCommandQueue(context, devices[0], 0, &status));
    CREATE(new->whole = clCreateBuffer(context, 0, size + 2 * GUARD, NULL, &status));
    flags &= CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY;
    cl_buffer_region middle = {GUARD, size};
    CREATE(new->middle = clCreateSubBuffer(new->whole, flags, CL_BUFFER_CREATE_TYPE_REGION, &middle, &status));
    /* From CL_MEM_COPY_HOST_PTR, NVIDIA's driver would leave the guards on the host. */
    CHECK(clEnqueueWriteBuffer(new->queue, new->whole, 1, 0, size + 2 * GUARD, bytes, 0, NULL, NULL));
    *error = clRetainMemObject(new->middle);
    return new->middle;
}

#define clCreateBuffer guarded_buffer

/* Overruns the buffer on purpose, into the last byte of its guard. That must show. */
static inline void flip_last_byte(const struct Guarded *buffer)
{
    const char *source = "kernel void flip(global uchar *p, ulong at) { p[at] ^= 1; }";
    cl_program program = clCreateProgramWithSource(buffer->context, 1, &source, NULL, NULL);
    BUILD(program, clBuildProgram(program, 0, NULL, "", NULL, NULL));
    cl_kernel flip = clCreateKernel(program, "flip", NULL);
    CHECK(clSetKernelArg(flip, 0, sizeof buffer->middle, &buffer->middle));
    CHECK(clSetKernelArg(flip, 1, 8, &(cl_ulong){buffer->size + GUARD - 1}));
    CHECK(clEnqueueNDRangeKernel(buffer->queue, flip, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL));
}

static inline void check_guards(void)
{
    static unsigned char bytes[GUARD];
    int is_tried = 0, is_blind = 0;
    for (size_t i = 0; i < guarded_count; i++) {
        const struct Guarded *buffer = &guarded[i];
        int flips = varies_guards && !filling && !buffer->is_read_only && !is_tried++;
        if (flips)
            flip_last_byte(buffer);
        for (int side = 0; side < 2; side++) {
            size_t start = side * (GUARD + buffer->size);
            CHECK(clEnqueueReadBuffer(buffer->queue, buffer->whole, 1, start, GUARD, bytes, 0, NULL, NULL));
            if (flips && side) {
                is_blind = bytes[GUARD - 1] == guard_byte(i, side);
                bytes[GUARD - 1] = guard_byte(i, side);
            }
            for (size_t at = 0; at < GUARD; at++)
                if (bytes[at] != guard_byte(i, side))
                    fail("a kernel wrote %s of a buffer of %zu bytes",
                         side ? "past the end" : "before the start", buffer->size);
        }
    }
    if (is_blind) {
        printf("INCOMPLETE: guard zones do not work on this driver; use `offtrace sanitize`\n");
        _Exit(3);
    }
}
