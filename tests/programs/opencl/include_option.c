/* Headers found through -I in both spellings, one including the next, deleted straight after the
 * build. A recorder must store them during the call, and a replayer must point -I at its copies.
 */
#include "scratch_files.h"

int main(void)
{
    cl_uint factor = random_uint(), term = random_uint();
    Device dev = open_device();
    enter_scratch();
    EXPECT(mkdir("first", 0700) == 0 && mkdir("first/nested", 0700) == 0);
    EXPECT(mkdir("second", 0700) == 0);
    write_header("first/outer.h", "#include \"nested/inner.h\"\n  #  include <term.h>\n", 0);
    write_header("first/nested/inner.h", "#include \"../factor.h\"\n", 0);
    write_header("first/factor.h", "#define FACTOR %uu\n", factor);
    write_header("second/term.h", "#define TERM %uu\n", term);
    EXPECT(chdir("/") == 0);

    char *options;
    EXPECT(asprintf(&options, "-I %s/first -I%s/second", scratch, scratch) > 0);
    cl_kernel kernel = build_kernel(&dev, "#include \"outer.h\"\n" AFFINE_KERNEL, "affine", options);
    free(options);
    remove_scratch();
    check_affine(&dev, kernel, factor, term);

    CHECK(clReleaseKernel(kernel));
    close_device(&dev);
    return 0;
}
