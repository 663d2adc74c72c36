/* Writes the calls that would make and build a program as it is now. */
#include "rules.h"

static bool load_binaries(Thread *t, void *program, void *context, unsigned count, void **devices)
{
    size_t size;
    size_t *sizes = ASK_ALL(size, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    void **binaries = allocate(count * sizeof *binaries);
    bool has_all = count && size == count * sizeof *sizes;
    for (unsigned i = 0; has_all && i < count; i++)
        has_all = sizes[i] && (binaries[i] = malloc(sizes[i]));
    has_all = has_all && real_clGetProgramInfo(program, CL_PROGRAM_BINARIES, count * sizeof *binaries,
                                               binaries, NULL) == CL_SUCCESS;
    if (has_all)
        synthetic_clCreateProgramWithBinary(t, program, context, count, devices, sizes, binaries,
                                            NULL, NULL);
    for (unsigned i = 0; i < count; i++)
        free(binaries[i]);
    free(binaries);
    free(sizes);
    return has_all;
}

/* Stricter than the test in programs.c, since a binary replays only on the same driver. */
static bool includes_files(const char *source, const char *options)
{
    for (const char *at = source; (at = strchr(at, '#'));) {
        at += 1 + strspn(at + 1, " \t");
        if (!strncmp(at, "include", 7) || !strncmp(at, "import", 6) || !strncmp(at, "/*", 2)
            || at[strspn(at, "includemport")] == '\\')
            return true;
    }
    return strstr(source, "__has_include") || strstr(options, "-include") || strstr(options, "-imacros");
}

bool any_specialized;

/* The driver cannot be asked for specialization constants, which only the binary has. */
static bool has_plain_il(void *program)
{
    size_t size = 0;
    if (!hooked_late && !LOAD(any_specialized))
        real_clGetProgramInfo(program, CL_PROGRAM_IL, 0, NULL, &size);
    return size;
}

/* True if it is made from source. */
static bool create(Thread *t, void *program, unsigned count, void **devices, const char *options,
                   bool is_built)
{
    size_t source_size, il_size, names_size;
    void *context = ASK(void *, clGetProgramInfo, program, CL_PROGRAM_CONTEXT);
    char *source = ASK_ALL(source_size, clGetProgramInfo, program, CL_PROGRAM_SOURCE);
    /* Included files may have changed since the build, so then only the binary is sure to be right. */
    bool prefers_binary = *source ? is_built && includes_files(source, options) : !has_plain_il(program);
    bool loaded = prefers_binary && load_binaries(t, program, context, count, devices);
    bool has_source = !loaded && *source;
    if (has_source) {
        synthetic_clCreateProgramWithSource(t, program, context, 1, (const char **)&source, NULL, NULL);
    } else if (!loaded) {
        void *il = ASK_ALL(il_size, clGetProgramInfo, program, CL_PROGRAM_IL);
        char *names = ASK_ALL(names_size, clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
        if (il_size)
            synthetic_clCreateProgramWithIL(t, program, context, il, il_size, NULL);
        else if (*names)
            synthetic_clCreateProgramWithBuiltInKernels(t, program, context, count, devices, names, NULL);
        free(il);
        free(names);
    }
    free(source);
    return has_source;
}

static void warn_of_variables(Thread *t, void *program, void *device, const char *options)
{
    if ((strstr(options, "-cl-std=CL2") || strstr(options, "-cl-std=CL3"))
        && ASK(size_t, clGetProgramBuildInfo, program, device,
               CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE)) {
        put_gap(t, "a program that is older than the recording has global variables, whose "
                   "values OpenCL cannot be asked for");
        end_annotation(t);
        t->writing = true;
    }
}

void snapshot_program(Thread *t, void *program)
{
    size_t size, options_size;
    void **devices = ASK_ALL(size, clGetProgramInfo, program, CL_PROGRAM_DEVICES);
    unsigned count = size / sizeof *devices, built = 0;
    void **built_for = allocate(size + sizeof *devices);
    for (unsigned i = 0; i < count; i++) {
        int32_t status = CL_BUILD_NONE;
        real_clGetProgramBuildInfo(program, devices[i], CL_PROGRAM_BUILD_STATUS, sizeof status, &status, NULL);
        if (status == CL_BUILD_SUCCESS || status == CL_BUILD_IN_PROGRESS)
            built_for[built++] = devices[i];
    }
    if (count) {
        void *device = *built_for ?: *devices;
        char *options = ASK_ALL(options_size, clGetProgramBuildInfo, program, device, CL_PROGRAM_BUILD_OPTIONS);
        uint32_t type = ASK(uint32_t, clGetProgramBuildInfo, program, device, CL_PROGRAM_BINARY_TYPE);
        bool is_part = type == CL_PROGRAM_BINARY_TYPE_COMPILED_OBJECT || type == CL_PROGRAM_BINARY_TYPE_LIBRARY;
        bool has_source = create(t, program, count, devices, options, built);
        if (built && !is_part) {
            synthetic_clBuildProgram(t, 0, program, built, built_for, options, NULL, NULL);
            warn_of_variables(t, program, device, options);
        } else if (built && has_source) {
            synthetic_clCompileProgram(t, 0, program, built, built_for, options, 0, NULL, NULL, NULL,
                                       NULL);
        }
        free(options);
    }
    free(built_for);
    free(devices);
}
