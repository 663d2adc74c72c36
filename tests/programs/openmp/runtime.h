// For programs that call libomptarget directly, as other compilers' code does.
#pragma once
#define _GNU_SOURCE
#include "check.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

enum { TO = 0x1, FROM = 0x2, PARAM = 0x20, LITERAL = 0x100 };
enum { DEFAULT_DEVICE = -1 };

typedef struct {
  int32_t reserved, flags, unused, length;
  const char *text;
} location_t;

#define LOCATION(text) (&(location_t){0, 2, 0, sizeof(text) - 1, text})

typedef struct {
  uint32_t version, count;
  void **bases, **begins;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trip_count, flags;
  uint32_t teams[3], threads[3], shared_memory;
} kernel_args_t;

// Parameter lists that many entry points share, and values for the empty ones.
#define MAPS int32_t, void **, void **, int64_t *, int64_t *
#define NAMES void **, void **
#define TEAMS int32_t, int32_t
#define DEPS int32_t, void *, int32_t, void *
#define NO_NAMES NULL, NULL
#define NO_DEPS 0, NULL, 0, NULL

#if __clang_major__ >= 20
typedef struct {
  uint64_t zero;
  uint16_t version, kind;
  uint32_t flags;
  void *address;
  const char *name;
  uint64_t size, data;
  void *auxiliary;
} entry_t;
#define ENTRY_SECTION "llvm_offload_entries"
#define ENTRY_HEADER .version = 1, .kind = 1,
#else
typedef struct {
  void *address;
  const char *name;
  uint64_t size;
  int32_t flags, data;
} entry_t;
#define ENTRY_SECTION "omp_offloading_entries"
#define ENTRY_HEADER
#endif

// Makes a kernel of a plain function, launched with KEY(function). Unlike the
// kernel of a target region it has only the parameters written, which is what
// the old launch calls expect. Clang hides all device functions, so an alias in
// assembly exports it. Works on the host plugin only.
#define PRAGMA(text) _Pragma(#text)
#define KEY(function) ((void *)&function##_key)
#define KERNEL(function, ...)                                                  \
  static char function##_key;                                                  \
  __attribute__((used, aligned(8), section(ENTRY_SECTION)))                    \
  const entry_t function##_entry = {ENTRY_HEADER.address = KEY(function),      \
                                    .name = #function "_kernel"};              \
  PRAGMA(omp begin declare target)                                             \
  __attribute__((used)) void function(__VA_ARGS__);                            \
  __attribute__((used)) void function##_export(void) {                         \
    __asm__(".globl " #function "_kernel\n"                                    \
            ".set " #function "_kernel, " #function);                          \
  }                                                                            \
  PRAGMA(omp end declare target)                                               \
  void function(__VA_ARGS__)

// libomp exports some of the same names and comes first in link order.
static inline void *runtime_symbol(const char *name) {
  Dl_info info;
  CHECK(dladdr(dlsym(RTLD_DEFAULT, "__tgt_register_lib"), &info));
  void *library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  CHECK(library);
  void *symbol = dlsym(library, name);
  CHECK(symbol);
  dlclose(library);
  return symbol;
}

// For calls that print a complaint although they do what the test needs.
#define QUIETLY(statement)                                                     \
  do {                                                                         \
    int errors = dup(STDERR_FILENO), null = open("/dev/null", O_WRONLY);       \
    dup2(null, STDERR_FILENO);                                                 \
    statement;                                                                 \
    dup2(errors, STDERR_FILENO);                                               \
    close(errors);                                                             \
    close(null);                                                               \
  } while (0)

#define UNSHADOWED(function) ((__typeof__(&function))runtime_symbol(#function))
