/* Intermediate language, one built-in kernel, and release callbacks.
 *
 * The "IL" is OpenCL C behind SPIR-V's magic number. Specialisation constant N becomes the macro
 * SPEC_N.
 */
#include "driver.h"

typedef void Notify(cl_program program, void *user_data);

typedef struct {
    int is_il;
    char constants[512];
    Notify *on_release;
    void *user_data;
} Program;

static const cl_uint spirv_magic = 0x07230203;

static Program *note_for(cl_program program)
{
    Program *note = find_note(PROGRAM_NOTE, program);
    return note ? note : add_note(PROGRAM_NOTE, program, sizeof *note);
}

static cl_program create_with_il(cl_context context, const void *il, size_t size, cl_int *status)
{
    if (!il || size <= sizeof spirv_magic || memcmp(il, &spirv_magic, sizeof spirv_magic) != 0)
        return refuse(CL_INVALID_VALUE, status);
    const char *text = (const char *)il + sizeof spirv_magic;
    size_t length = size - sizeof spirv_magic;
    cl_program program = pocl.clCreateProgramWithSource(context, 1, &text, &length, status);
    if (program)
        ((Program *)add_note(PROGRAM_NOTE, program, sizeof(Program)))->is_il = 1;
    return program;
}

static cl_int set_constant(cl_program program, cl_uint id, size_t size, const void *value)
{
    Program *note = find_note(PROGRAM_NOTE, program);
    unsigned long long bits = 0;
    if (!note || !note->is_il)
        return CL_INVALID_PROGRAM;
    if (!value || size == 0 || size > sizeof bits)
        return CL_INVALID_VALUE;
    memcpy(&bits, value, size);
    size_t used = strlen(note->constants);
    snprintf(note->constants + used, sizeof note->constants - used, " -DSPEC_%u=%lluUL", id, bits);
    return CL_SUCCESS;
}

static cl_int build(cl_program program, cl_uint count, const cl_device_id *devices,
                    const char *options, Notify *notify, void *user_data)
{
    Program *note = find_note(PROGRAM_NOTE, program);
    char *joined;
    if (!note || !note->constants[0])
        return pocl.clBuildProgram(program, count, devices, options, notify, user_data);
    if (asprintf(&joined, "%s%s", options ? options : "", note->constants) < 0)
        return CL_OUT_OF_HOST_MEMORY;
    cl_int status = pocl.clBuildProgram(program, count, devices, joined, notify, user_data);
    free(joined);
    return status;
}

static cl_program create_built_in(cl_context context, cl_uint count, const cl_device_id *devices,
                                  const char *names, cl_int *status)
{
    const char *source = "kernel void step_all(global uint *data) {\n"
                         "    data[get_global_id(0)] = data[get_global_id(0)] * 5 + 3;\n"
                         "}\n";
    if (!names || strcmp(names, "step_all") != 0)
        return refuse(CL_INVALID_VALUE, status);
    cl_program program = pocl.clCreateProgramWithSource(context, 1, &source, NULL, status);
    cl_int built = program ? pocl.clBuildProgram(program, count, devices, NULL, NULL, NULL) : 0;
    if (built == CL_SUCCESS)
        return program;
    pocl.clReleaseProgram(program);
    return refuse(built, status);
}

static cl_int set_release_callback(cl_program program, Notify *notify, void *user_data)
{
    if (!notify)
        return CL_INVALID_VALUE;
    Program *note = note_for(program);
    note->on_release = notify;
    note->user_data = user_data;
    return CL_SUCCESS;
}

/* The callback runs only if the program's kernels were released first. */
static cl_int release(cl_program program)
{
    Program *note = find_note(PROGRAM_NOTE, program);
    cl_uint references = 0;
    pocl.clGetProgramInfo(program, CL_PROGRAM_REFERENCE_COUNT, sizeof references, &references, NULL);
    if (note && references == 1) {
        if (note->on_release)
            note->on_release(program, note->user_data);
        drop_note(program);
    }
    return pocl.clReleaseProgram(program);
}

void add_programs(cl_icd_dispatch *table)
{
    table->clCreateProgramWithIL = create_with_il;
    table->clSetProgramSpecializationConstant = set_constant;
    table->clBuildProgram = build;
    table->clCreateProgramWithBuiltInKernels = create_built_in;
    table->clSetProgramReleaseCallback = set_release_callback;
    table->clReleaseProgram = release;
}
