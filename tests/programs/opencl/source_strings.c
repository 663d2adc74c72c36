/* Source in pieces: ended by a NUL, by a length, or by a length of zero that stands for a NUL.
 * A recorder must not look for the end of a counted piece, which here stops at a guard page.
 */
#include "support.h"

static void check_pieces(Device *dev, const char **pieces, const size_t *lengths)
{
    cl_program program = CREATE(clCreateProgramWithSource, dev->context, 3, pieces, lengths);
    build_program(dev, program, "");
    check_step_program(dev, program);
    CHECK(clReleaseProgram(program));
}

int main(void)
{
    const char *head = "/* not UTF-8: \xe9\xff */ kernel void step_all(global uint *data) {\n";
    const char *body = "size_t i = get_global_id(0); data[i] = data[i] * 5 + 3;\n";
    Device dev = open_device();
    check_pieces(&dev, (const char *[]){head, body, "}\n"}, NULL);

    char *guard = (char *)new_pages(2 * PAGE, PROT_READ | PROT_WRITE) + PAGE;
    revoke_pages(guard, PAGE);
    size_t length = strlen(body);
    const char *unended = memcpy(guard - length, body, length);
    check_pieces(&dev, (const char *[]){head, unended, "}\n#error past the length\n"},
                 (size_t[]){0, length, 2});
    close_device(&dev);
    return 0;
}
