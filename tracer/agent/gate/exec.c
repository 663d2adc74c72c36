/* Wraps the C library's ways to start a program, so that each child gets the gate or is reported.
 * They may run after `vfork`, so nothing here allocates. */
#include "gate.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "arch/arch.h"

typedef char *const Words[];

static typeof(execve) *real_execve, *real_execvpe;
static typeof(fexecve) *real_fexecve;
static typeof(posix_spawn) *real_spawn, *real_spawnp;
static typeof(system) *real_system;
static typeof(popen) *real_popen;

/* Before glibc 2.36, `dlsym` would find the version that is kept for old programs. */
static void *find_spawn(const char *name) { return dlvsym(RTLD_NEXT, name, "GLIBC_2.15") ?: dlsym(RTLD_NEXT, name); }

void find_exec_functions(void)
{
    if (real_popen)
        return;
    real_execve = dlsym(RTLD_NEXT, "execve");
    real_execvpe = dlsym(RTLD_NEXT, "execvpe");
    real_fexecve = dlsym(RTLD_NEXT, "fexecve");
    real_spawn = find_spawn("posix_spawn");
    real_spawnp = find_spawn("posix_spawnp");
    real_system = dlsym(RTLD_NEXT, "system");
    real_popen = dlsym(RTLD_NEXT, "popen");
}

static size_t count_words(Words words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

/* Replaces `environment` by one on the stack, if it lacks the gate. */
#define ADD_GATE(environment)                                                     \
    find_exec_functions(); /* in case a constructor has run before ours */       \
    char text[addition_bytes(environment)];                                       \
    Additions additions = additions_to(environment, text);                        \
    char *extended[additions.count ? count_words(environment) + MOST_ADDED + 1 : 1]; \
    if (additions.count) {                                                        \
        extend_environment(environment, additions, extended);                     \
        environment = extended;                                                   \
    }

static int exec_file(const char *path, Words arguments, Words environment)
{
    check_executable(AT_FDCWD, path);
    ADD_GATE(environment)
    return real_execve(path, arguments, environment);
}

static int exec_in_path(const char *name, Words arguments, Words environment)
{
    check_executable_in_path(name);
    ADD_GATE(environment)
    return real_execvpe(name, arguments, environment);
}

static void check_descriptor(int file)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    check_executable(AT_FDCWD, path);
}

EXPORTED int execve(const char *path, Words arguments, Words environment) { return exec_file(path, arguments, environment); }
EXPORTED int execv(const char *path, Words arguments) { return exec_file(path, arguments, environ); }
EXPORTED int execvpe(const char *name, Words arguments, Words environment) { return exec_in_path(name, arguments, environment); }
EXPORTED int execvp(const char *name, Words arguments) { return exec_in_path(name, arguments, environ); }

EXPORTED int fexecve(int file, Words arguments, Words environment)
{
    check_descriptor(file);
    ADD_GATE(environment)
    return real_fexecve(file, arguments, environment);
}

/* glibc has this one only from 2.34 on. */
EXPORTED int execveat(int folder, const char *path, Words arguments, Words environment, int flags)
{
    *path ? check_executable(folder, path) : check_descriptor(folder);
    ADD_GATE(environment)
    return syscall(SYS_execveat, folder, path, arguments, environment, flags);
}

/* For execl and its kin, whose arguments end with NULL. */
static int exec_list(typeof(execve) *exec, const char *file, const char *first, va_list rest, bool has_environment)
{
    size_t count = 1;
    va_list counting;
    va_copy(counting, rest);
    for (const char *word = first; word; word = va_arg(counting, char *))
        count++;
    va_end(counting);
    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(rest, char *);
    return exec(file, arguments, has_environment ? va_arg(rest, char **) : environ);
}

#define EXEC_LIST(name, exec, has_environment)                              \
    EXPORTED int name(const char *file, const char *first, ...)             \
    {                                                                       \
        va_list rest;                                                       \
        va_start(rest, first);                                              \
        int result = exec_list(exec, file, first, rest, has_environment);   \
        va_end(rest);                                                       \
        return result;                                                      \
    }

EXEC_LIST(execl, exec_file, false)
EXEC_LIST(execle, exec_file, true)
EXEC_LIST(execlp, exec_in_path, false)

EXPORTED int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, Words arguments, Words environment)
{
    check_executable(AT_FDCWD, path);
    ADD_GATE(environment)
    return real_spawn(pid, path, actions, attributes, arguments, environment);
}

EXPORTED int posix_spawnp(pid_t *pid, const char *name, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, Words arguments, Words environment)
{
    check_executable_in_path(name);
    ADD_GATE(environment)
    return real_spawnp(pid, name, actions, attributes, arguments, environment);
}

/* Each character may become four. */
static char *put_quoted(char *at, const char *word)
{
    for (at = stpcpy(at, " '"); *word; word++)
        at = *word == '\'' ? stpcpy(at, "'\\''") : mempcpy(at, word, 1);
    return stpcpy(at, "'");
}

/* `system` and `popen` pass on `environ`, which other threads are using. So their shell is told to
 * start a second one, with the gate. NULL if that is not needed; else the caller frees it. */
static char *gated_command(const char *command)
{
    find_exec_functions();
    char text[addition_bytes(environ)];
    Additions additions = additions_to(environ, text);
    char *gated = command && additions.count ? malloc(4 * (sizeof text + strlen(command))) : NULL;
    if (!gated)
        return NULL;
    char *at = stpcpy(gated, "export");
    for (int i = 0; i < additions.count - 1; i++) /* the shell reorders them, so they stay visible */
        at = put_quoted(at, additions.entries[i]);
    stpcpy(put_quoted(stpcpy(at, "; exec /bin/sh -c"), command), " sh");
    return gated;
}

EXPORTED int system(const char *command)
{
    char *gated = gated_command(command);
    int status = real_system(gated ?: command);
    free(gated);
    return status;
}

EXPORTED FILE *popen(const char *command, const char *mode)
{
    char *gated = gated_command(command);
    FILE *stream = real_popen(gated ?: command, mode);
    free(gated);
    return stream;
}
