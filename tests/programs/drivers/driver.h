/* A test driver: PoCL, plus simple versions of the functions that PoCL 3.1 lacks.
 *
 * Build:  cc -shared -fPIC *.c -ldl -o extended.so
 * Use:    OCL_ICD_VENDORS=$PWD/extended.so PROGRAM
 *
 * Every object is PoCL's own. They all share one dispatch table, in which each subject's file
 * replaces some entries. The driver calls PoCL directly, so a recorder sees no nested calls.
 */
#ifndef DRIVER_H
#define DRIVER_H

#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_icd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))
#pragma GCC visibility push(hidden)

/* PoCL's table as it was before any change. */
extern cl_icd_dispatch pocl;

void add_devices(cl_icd_dispatch *table);
void add_contexts(cl_icd_dispatch *table);
void add_queues(cl_icd_dispatch *table);
void add_events(cl_icd_dispatch *table);
void add_programs(cl_icd_dispatch *table);
void add_pipes(cl_icd_dispatch *table);
void add_sharing(cl_icd_dispatch *table);
void add_strictness(cl_icd_dispatch *table);
void add_mipmaps(cl_icd_dispatch *table);
void add_extensions(cl_icd_dispatch *table);
void *find_extension(const char *name);

cl_int invert_buffer(cl_command_queue queue, cl_mem buffer, size_t size);
void report_error(cl_context context, const char *text);

/* What the driver knows about an object beyond what PoCL does. A new note is all zeros. */
typedef enum { CONTEXT_NOTE, QUEUE_NOTE, PROGRAM_NOTE, PIPE_NOTE, SHARED_NOTE, MIPMAP_NOTE } NoteKind;
void *add_note(NoteKind kind, const void *handle, size_t size);
void *find_note(NoteKind kind, const void *handle);
void drop_note(const void *handle);
void drop_note_with(cl_mem memory);

/* Answers a query whose last three parameters are named size, value and size_ret. */
#define ANSWER(type, ...) answer(&(type){__VA_ARGS__}, sizeof(type), size, value, size_ret)
#define ANSWER_TEXT(text) answer(text, strlen(text) + 1, size, value, size_ret)

static inline cl_int answer(const void *data, size_t length, size_t size, void *value,
                            size_t *size_ret)
{
    if (value && size < length)
        return CL_INVALID_VALUE;
    if (value)
        memcpy(value, data, length);
    if (size_ret)
        *size_ret = length;
    return CL_SUCCESS;
}

static inline void *refuse(cl_int status, cl_int *status_ret)
{
    if (status_ret)
        *status_ret = status;
    return NULL;
}

#pragma GCC visibility pop

#endif
