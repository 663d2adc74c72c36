/* Two units compiled with embedded headers, one made into a library, then linked. A recorder must
 * keep each header with its name, and not look on disk for one that another includes.
 */
#include "support.h"

static cl_program compile_unit(Device *dev, const char *source)
{
    const char *names[2] = {"step.h", "constants.h"};
    cl_program headers[2] = {
        source_program(dev, "#include \"constants.h\"\nuint step_one(uint x);\n"),
        source_program(dev, "#define TERM 3\n")};
    cl_program unit = source_program(dev, source);
    CHECK(clCompileProgram(unit, 0, NULL, "-D FACTOR=5", 2, headers, names, NULL, NULL));
    CHECK(clReleaseProgram(headers[0]));
    CHECK(clReleaseProgram(headers[1]));
    return unit;
}

int main(void)
{
    Device dev = open_device();
    cl_program callee = compile_unit(
        &dev, "#include \"step.h\"\nuint step_one(uint x) { return x * FACTOR + TERM; }\n");
    cl_program inputs[2];
    inputs[0] = compile_unit(&dev, "#include \"step.h\"\n"
                                   "kernel void step_all(global uint *data) {\n"
                                   "    data[get_global_id(0)] = step_one(data[get_global_id(0)]);\n"
                                   "}\n");
    inputs[1] = CREATE(clLinkProgram, dev.context, 1, &dev.id, "-create-library", 1, &callee, NULL,
                       NULL);
    cl_program linked = CREATE(clLinkProgram, dev.context, 1, &dev.id, NULL, 2, inputs, NULL, NULL);
    check_step_program(&dev, linked);

    CHECK(clReleaseProgram(linked));
    CHECK(clReleaseProgram(inputs[0]));
    CHECK(clReleaseProgram(inputs[1]));
    CHECK(clReleaseProgram(callee));
    close_device(&dev);
    return 0;
}
