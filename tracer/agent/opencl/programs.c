/* What a program's build depends on, and what it gives. */
#include "rules.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* The state of a program that is made from source is that source. */
void remember_source(void *program, unsigned count, const char **strings, const uint64_t *lengths)
{
    char *source;
    size_t size;
    FILE *text = open_memstream(&source, &size);
    for (unsigned i = 0; i < count; i++)
        fwrite(strings[i], 1, strnlen(strings[i], lengths && lengths[i] ? lengths[i] : INT_MAX), text);
    fclose(text);
    Object *object = find_object(program);
    free(object->state);
    object->state = source;
}

static const char *source_of(void *program)
{
    return is_known(program, KIND_PROGRAM) ? find_object(program)->state : NULL;
}

static const char *or_empty(Thread *t, const char *text)
{
    return text && readable_length(t, text, 0) >= 0 ? text : "";
}

/* Whether the word may be a directive's or __has_include's, and is not just prose in a comment. */
static bool has_directive(const char *source, const char *word)
{
    for (const char *found = source; (found = strstr(found, word)); found++) {
        const char *start = found;
        while (start > source && (start[-1] == ' ' || start[-1] == '\t'))
            start--;
        if (start > source && !isalnum((unsigned char)start[-1]) && start[-1] != ',')
            return true;
    }
    return false;
}

/* A quick test that spares most builds a request to the recorder. */
static bool may_include_files(const char *source, const char *options)
{
    return has_directive(source, "include") || has_directive(source, "import") || strstr(source, "\\\n")
           || strstr(source, "\\\r") || strstr(options, "-i");
}

/* The caller frees it. */
static char *platform_name(void *program)
{
    size_t size;
    void **devices = ASK_ALL(size, clGetProgramInfo, program, CL_PROGRAM_DEVICES);
    void *platform = size ? ASK(void *, clGetDeviceInfo, *devices, CL_DEVICE_PLATFORM) : NULL;
    free(devices);
    return platform ? ASK_ALL(size, clGetPlatformInfo, platform, CL_PLATFORM_NAME) : strdup("");
}

void capture_includes(Thread *t, void *program, const char *options, unsigned header_count,
                      void **headers, const char **header_names)
{
    char *all_options;
    if (!source_of(program)
        || asprintf(&all_options, "%s %s %s", or_empty(t, options), getenv("POCL_EXTRA_BUILD_FLAGS") ?: "",
                    getenv("AMD_OCL_BUILD_OPTIONS_APPEND") ?: "") < 0)
        return;
    if (!may_include_files(source_of(program), all_options)) {
        free(all_options);
        return;
    }
    char *source, *embedded, directory[PATH_MAX];
    size_t source_size, embedded_size, list_size = header_count * sizeof *headers;
    FILE *sources = open_memstream(&source, &source_size);
    FILE *names = open_memstream(&embedded, &embedded_size);
    fputs(source_of(program), sources);
    if (readable(t, headers, list_size) && readable(t, header_names, list_size)) {
        for (unsigned i = 0; i < header_count; i++) {
            fprintf(sources, "\n%s", source_of(headers[i]) ?: "");
            fprintf(names, "%s\n", or_empty(t, header_names[i]));
        }
    }
    fclose(sources);
    fclose(names);
    char *platform = platform_name(program);
    const char *question[] = {
        "source", source, "embedded", embedded, "options", all_options, "platform", platform,
        "directory", getcwd(directory, sizeof directory) ?: "/", NULL,
    };
    put_service_note(t, "includes", question);
    free(source);
    free(embedded);
    free(platform);
    free(all_options);
}

void note_build_log(Thread *t, void *program, int status)
{
    bool compiler_ran = status == CL_SUCCESS || status == CL_BUILD_PROGRAM_FAILURE
                        || status == CL_COMPILE_PROGRAM_FAILURE || status == CL_LINK_PROGRAM_FAILURE;
    if (!program || !compiler_ran)
        return;
    size_t size, log_size;
    void **devices = ASK_ALL(size, clGetProgramInfo, program, CL_PROGRAM_DEVICES);
    for (size_t i = 0; i < size / sizeof *devices; i++) {
        char *log = ASK_ALL(log_size, clGetProgramBuildInfo, program, devices[i], CL_PROGRAM_BUILD_LOG);
        if (log[strspn(log, " \r\n")]) {
            begin_note(t, "log", 1);
            key_text(t, "text", log);
        }
        free(log);
    }
    free(devices);
}

typedef struct {
    char text[32];
} Key;

static Key key_of(const void *binary, size_t size)
{
    Key key;
    snprintf(key.text, sizeof key.text, "binary %016lx", hash_bytes(binary, size));
    return key;
}

/* If the program loads one of these again, replay can build it from this source instead. */
void note_saved_binaries(Thread *t, void *program, void **binaries, size_t list_size)
{
    if (!source_of(program))
        return;
    size_t size;
    size_t *sizes = ASK_ALL(size, clGetProgramInfo, program, CL_PROGRAM_BINARY_SIZES);
    for (size_t i = 0; i < LESSER(size, list_size) / sizeof *sizes; i++) {
        if (binaries[i] && sizes[i] && readable(t, binaries[i], sizes[i])) {
            begin_fact(t, "provides", 1);
            key_text(t, "key", key_of(binaries[i], sizes[i]).text);
        }
    }
    free(sizes);
}

void note_loaded_binary(Thread *t, const void *binary, size_t size)
{
    Key key = key_of(binary, size);
    if (is_synthetic(t)) {
        begin_fact(t, "warning", 2);
        key_text(t, "text", "a program that is older than the recording is stored as a binary, so it "
                            "replays only on the same device and driver; a whole recording has its code");
        key_text(t, "unless", key.text);
        return;
    }
    char *stack = describe_stack(t);
    t->flags |= HAS_FACTS;
    put_service_note(t, "binary", (const char *[]){"key", key.text, "stack", stack, NULL});
    free(stack);
}
