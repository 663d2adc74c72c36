/* Finds out whether a program that is about to be started will load the gate. */
#include "gate.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "markers.h"

/* Scripts count as dynamic. The dynamic linker, run as a program, names no traced function. */
static bool is_static_or_32_bit(int file)
{
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    if (pread(file, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return false;
    for (int i = 0; header.e_ident[EI_CLASS] == ELFCLASS64 && i < header.e_phnum; i++)
        if (pread(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment) == sizeof segment
            && segment.p_type == PT_INTERP)
            return false;
    return true;
}

/* This tells a program with a runtime linked in from a tool such as ldconfig. */
static bool names_traced_function(int file, size_t size)
{
    static const char *const markers[] = {MARKERS};
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED)
        return true;
    bool found = false;
    for (size_t i = 0; !found && i < sizeof markers / sizeof *markers; i++)
        found = memmem(bytes, size, markers[i], strlen(markers[i]));
    munmap(bytes, size);
    return found;
}

/* The dynamic linker then ignores LD_PRELOAD, and removes it for all descendants. */
static bool runs_set_id(const struct stat *about)
{
    return (about->st_mode & S_ISUID ? about->st_uid : geteuid()) != getuid()
           || (about->st_mode & S_ISGID ? about->st_gid : getegid()) != getgid();
}

/* False if there is no such executable. */
static bool check(int folder, const char *path)
{
    struct stat about;
    if (faccessat(folder, path, X_OK, 0) != 0 || fstatat(folder, path, &about, 0) != 0 || !S_ISREG(about.st_mode))
        return false;
    int file = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (runs_set_id(&about))
        report_gap(path, "it runs set-uid or set-gid; run offtrace as that user and group");
    else if (access(gate_path(), R_OK) != 0)
        report_gap(path, "it cannot read offtrace's files; install offtrace where it can");
    else if (is_static_or_32_bit(file) && names_traced_function(file, about.st_size))
        report_gap(path, "it is linked statically or for 32 bits; link it dynamically, for 64 bits");
    close(file);
    return true;
}

void check_executable(int folder, const char *path)
{
    int error = errno;
    check(folder, path);
    errno = error;
}

void check_executable_in_path(const char *name)
{
    if (strchr(name, '/'))
        return check_executable(AT_FDCWD, name);
    int error = errno;
    const char *folders = getenv("PATH") ?: "/bin:/usr/bin";
    for (bool found = false; !found; folders++) {
        size_t length = strcspn(folders, ":");
        char path[length + strlen(name) + 2];
        strcpy(mempcpy(mempcpy(path, folders, length), "/", length > 0), name);
        found = check(AT_FDCWD, path) || !*(folders += length);
    }
    errno = error;
}
