/* Headers found through a working directory that the program entered after it started: first with
 * no option, then with a relative -I after one has changed. A recorder must keep both versions.
 */
#include "scratch_files.h"

int main(void)
{
    const char *sources[2] = {"#include \"kernels/outer.h\"\n" AFFINE_KERNEL,
                              "#include \"outer.h\"\n" AFFINE_KERNEL};
    const char *options[2] = {NULL, "-I kernels"};
    cl_uint factor = random_uint(), terms[2] = {random_uint(), random_uint()};
    cl_kernel kernels[2];
    Device dev = open_device();
    enter_scratch();
    EXPECT(mkdir("kernels", 0700) == 0);
    write_header("kernels/outer.h", "#include \"term.h\"\n#define FACTOR %uu\n", factor);
    for (int i = 0; i < 2; i++) {
        write_header("kernels/term.h", "#define TERM %uu\n", terms[i]);
        kernels[i] = build_kernel(&dev, sources[i], "affine", options[i]);
    }
    EXPECT(chdir("/") == 0);
    remove_scratch();

    for (int i = 0; i < 2; i++) {
        check_affine(&dev, kernels[i], factor, terms[i]);
        CHECK(clReleaseKernel(kernels[i]));
    }
    close_device(&dev);
    return 0;
}
