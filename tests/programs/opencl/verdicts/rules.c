/* One case for each rule of the verdicts, chosen by the first argument. Macros given to the driver
 * (on PoCL, through POCL_EXTRA_BUILD_FLAGS) play a fault: SKIP writes nothing, and WRONG doubles.
 */
#include "leftovers.h"
#include <signal.h>

#define IS(name) (strcmp(words[1], name) == 0)

static const char *source =
    "#ifdef WRONG\n"
    "#define FACTOR 2\n"
    "#else\n"
    "#define FACTOR 1\n"
    "#endif\n"
    "void add(volatile global uint *to, float term) {\n"
    "    uint old;\n"
    "    do old = *to; while (atomic_cmpxchg(to, old, as_uint(as_float(old) + term)) != old);\n"
    "}\n"
    "kernel void sum(global const float *in, global uint *out) {\n"
    "    add(out, FACTOR / in[get_global_id(0) % 1024]);\n"
    "}\n"
    "kernel void third(global const float *in, global float *out) {\n"
    "    out[get_global_id(0)] = in[get_global_id(0)] / 3;\n"
    "}\n"
    "kernel void interior(global const float *in, global float *out) {\n"
    "    size_t i = get_global_id(0);\n"
    "#ifndef SKIP\n"
    "    if (i >= 32 && i < 992) out[i] = FACTOR * (in[i - 1] + in[i + 1]);\n"
    "#endif\n"
    "}\n"
    "kernel void tile(global const float *in, global float *out) {\n" /* needs groups of 4 */
    "    local float terms[4];\n"
    "    terms[get_local_id(0) % 4] = in[get_global_id(0)];\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    out[get_global_id(0) / 4] = terms[0] + terms[1] + terms[2] + terms[3];\n"
    "}\n";

static Device dev;
static cl_program program;
static float numbers[WORDS], results[WORDS];

static void run(const char *name, cl_mem in, cl_mem out, size_t items)
{
    const size_t group = 4;
    cl_kernel kernel = CREATE(clCreateKernel, program, name);
    SET_ARG(kernel, 0, in);
    SET_ARG(kernel, 1, out);
    CHECK(clEnqueueNDRangeKernel(dev.queue, kernel, 1, NULL, &items, &group, NO_EVENTS));
}

int main(int count, char **words)
{
    EXPECT(count == 2);
    for (int i = 0; i < WORDS; i++)
        numbers[i] = 1 + i;
    dev = open_device();
    program = build_source(&dev, source, NULL);
    cl_mem in = new_buffer(&dev, sizeof numbers, numbers);
    cl_mem zeros = new_buffer(&dev, sizeof results, results);

    if (IS("unread")) { /* only the input comes back */
        run("interior", in, zeros, WORDS);
        read_buffer(&dev, in, sizeof results, results);
    } else if (IS("two")) { /* the second kernel's result does not come back */
        run("third", in, zeros, WORDS);
        read_buffer(&dev, zeros, sizeof results, results);
        run("interior", in, zeros, WORDS);
    } else if (IS("killed")) { /* a wait on another queue does not cover the second launch */
        Device other = with_new_queue(&dev, 0);
        run("third", in, zeros, WORDS);
        read_buffer(&dev, zeros, sizeof results, results);
        run("third", in, zeros, WORDS);
        read_buffer(&other, in, sizeof results, results);
        raise(SIGKILL);
    } else if (IS("interior")) { /* in pieces, of which the first is all unwritten */
        cl_mem out = buffer_with_leftovers(&dev);
        run("interior", in, out, WORDS);
        read_buffer(&dev, out, 32 * sizeof(float), results);
        read_buffer(&dev, out, sizeof results, results);
    } else if (IS("sum")) { /* then a kernel that depends on it, and one that does not */
        cl_mem out = new_buffer(&dev, sizeof results, NULL);
        run("sum", in, zeros, 1 << 16);
        read_buffer(&dev, zeros, sizeof(float), results);
        run("third", zeros, out, 4);
        read_buffer(&dev, out, 4 * sizeof(float), results);
        cl_mem thirds = new_buffer(&dev, sizeof results, NULL);
        run("third", in, thirds, WORDS);
        read_buffer(&dev, thirds, sizeof results, results);
    } else if (IS("tile")) {
        run("tile", zeros, new_buffer(&dev, sizeof results, results), 64);
    }
    close_device(&dev);
    return 0;
}
