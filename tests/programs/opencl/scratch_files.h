/* Header files that exist only while the program builds, so a replay must have its own copies. */
#ifndef SAMPLE_SCRATCH_FILES_H
#define SAMPLE_SCRATCH_FILES_H

#include "support.h"
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#define AFFINE_KERNEL                           \
    "kernel void affine(global uint *data) {\n" \
    "    size_t i = get_global_id(0);\n"        \
    "    data[i] = data[i] * FACTOR + TERM;\n"  \
    "}\n"

static char scratch[PATH_MAX];

static inline int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *at)
{
    (void)info, (void)kind, (void)at;
    return remove(path);
}

static inline void remove_scratch(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* Makes a folder and moves into it. */
static inline void enter_scratch(void)
{
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/includes-XXXXXX", parent ? parent : "/tmp");
    EXPECT(mkdtemp(scratch) && chdir(scratch) == 0 && getcwd(scratch, sizeof scratch));
    atexit(remove_scratch);
}

/* The text is a format with at most one %u, for the value. */
static inline void write_header(const char *path, const char *text, cl_uint value)
{
    FILE *file = fopen(path, "w");
    EXPECT(file && fprintf(file, text, value) > 0 && fclose(file) == 0);
}

static inline void check_affine(Device *dev, cl_kernel kernel, cl_uint factor, cl_uint term)
{
    Block model = random_block();
    cl_mem buffer = block_buffer(dev, model);
    SET_ARG(kernel, 0, buffer);
    launch(dev, kernel, WORDS);
    for (int i = 0; i < WORDS; i++)
        model.word[i] = model.word[i] * factor + term;
    expect_buffer(dev, buffer, model);
    CHECK(clReleaseMemObject(buffer));
}

#endif
