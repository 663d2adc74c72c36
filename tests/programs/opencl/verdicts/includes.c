/* includes PRELUDE OPTIONS [PRELUDE OPTIONS]...
 * For each pair, builds PRELUDE with a kernel that stores the macro V, and prints what it stored. */
#include "common.h"

int main(int argc, char **argv)
{
    Device dev = open_device();
    for (int i = 1; i + 1 < argc; i += 2) {
        char *source;
        cl_int value = 0;
        EXPECT(asprintf(&source, "%s\nkernel void put(global int *out) { *out = V; }", argv[i]) > 0);
        cl_kernel kernel = build_kernel(&dev, source, "put", argv[i + 1]);
        cl_mem out = new_buffer(&dev, sizeof value, &value);
        SET_ARG(kernel, 0, out);
        launch(&dev, kernel, 1);
        read_buffer(&dev, out, sizeof value, &value);
        printf("%d\n", value);
        free(source);
    }
    close_device(&dev);
    return 0;
}
