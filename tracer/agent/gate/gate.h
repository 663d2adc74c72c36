#pragma once
#include <stdbool.h>

#define EXPORTED __attribute__((visibility("default")))
#define GATE_VARIABLE "OFFTRACE_GATE"

/* gate.c. Has the trace say that a child's calls are missing. Safe after `vfork`. */
void report_gap(const char *program, const char *cause);

/* dlopen_scan.c. False only if opening this file is sure to load no traced library. */
typedef void *Dlopen(const char *file, int mode);
bool may_load_traced_library(const char *file, void *caller, Dlopen *real_dlopen);

/* environment.c. All but `read_environment` are safe after `vfork`. */
enum { MOST_ADDED = 5 };

typedef struct {
    char *entries[MOST_ADDED];
    int count; /* 0 if the environment needs nothing */
} Additions;

/* The value of GATE_VARIABLE, or "". Removes what a parent's gate has added. */
const char *read_environment(char **environment);
const char *gate_path(void);
/* What an environment lacks for a child to load the gate. The entries are written to `text`. */
unsigned long addition_bytes(char *const *environment);
Additions additions_to(char *const *environment, char *text);
/* `result` has room for MOST_ADDED more entries than `environment`. */
void extend_environment(char *const *environment, Additions additions, char **result);

/* exec.c */
void find_exec_functions(void);

/* executables.c. Reports the program if the gate cannot follow it and calls may be lost in it. */
void check_executable(int folder, const char *path);
void check_executable_in_path(const char *name);
