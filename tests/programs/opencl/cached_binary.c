/* A kernel cache: cached_binary [FILE] loads the file if it is there, and otherwise builds and
 * saves it. A replayer on another driver must build the loaded binary from the saved one's source.
 */
#include "support.h"

static cl_program load(Device *dev, FILE *file)
{
    static unsigned char binary[1 << 22];
    const unsigned char *start = binary;
    size_t size = fread(binary, 1, sizeof binary, file);
    return CREATE(clCreateProgramWithBinary, dev->context, 1, &dev->id, &size, &start, NULL);
}

static void save(cl_program program, FILE *file)
{
    size_t size;
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    unsigned char *binary = malloc(size);
    CHECK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    EXPECT(file && fwrite(binary, 1, size, file) == size && fclose(file) == 0);
    free(binary);
}

int main(int argc, char **argv)
{
    Device dev = open_device();
    FILE *cached = argc > 1 ? fopen(argv[1], "rb") : NULL;
    cl_program program = cached ? load(&dev, cached) : source_program(&dev, STEP_SOURCE);
    CHECK(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
    if (!cached && argc > 1)
        save(program, fopen(argv[1], "wb"));
    check_step_program(&dev, program);

    CHECK(clReleaseProgram(program));
    close_device(&dev);
    return 0;
}
