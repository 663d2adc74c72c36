/* Works out what a dlopen will load before it runs, since a process cannot be hooked inside one.
 * A library that cannot be examined counts as traced: that costs time, but loses no call. */
#include "gate.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "markers.h"

enum { MOST_PATH = 512 };

typedef struct {
    Dlopen *open;
    Dl_serinfo *folders; /* where the caller's libraries are looked for */
    int files_left;
} Search;

typedef struct {
    const char *bytes;
    size_t size;
    const char *path;
} File;

static bool is_suspect(Search *search, const char *name, const char *own_folders, const char *needed_by);

/* The file's bytes at an address of its image, or NULL. */
static const void *bytes_at(File file, uintptr_t address, size_t size)
{
    const ElfW(Ehdr) *header = (const void *)file.bytes;
    const ElfW(Phdr) *segments = (const void *)(file.bytes + header->e_phoff);
    for (const ElfW(Phdr) *p = segments; p < segments + header->e_phnum; p++) {
        size_t offset = p->p_offset + address - p->p_vaddr;
        if (p->p_type == PT_LOAD && address - p->p_vaddr < p->p_filesz && offset <= file.size
            && size <= file.size - offset)
            return file.bytes + offset;
    }
    return NULL;
}

static const ElfW(Dyn) *dynamic_section(File file, size_t *count)
{
    const ElfW(Ehdr) *header = (const void *)file.bytes;
    if (file.size < sizeof *header || memcmp(header->e_ident, ELFMAG "\2", SELFMAG + 1) != 0
        || header->e_phoff > file.size
        || header->e_phnum > (file.size - header->e_phoff) / sizeof(ElfW(Phdr)))
        return NULL;
    const ElfW(Phdr) *p = (const void *)(file.bytes + header->e_phoff), *end = p + header->e_phnum;
    while (p < end && p->p_type != PT_DYNAMIC)
        p++;
    *count = p < end ? p->p_filesz / sizeof(ElfW(Dyn)) : 0;
    return p < end ? bytes_at(file, p->p_vaddr, p->p_filesz) : NULL;
}

static uintptr_t value_of(const ElfW(Dyn) *entries, size_t count, long tag)
{
    for (size_t i = 0; i < count; i++)
        if (entries[i].d_tag == tag)
            return entries[i].d_un.d_val;
    return 0;
}

static bool has_suspect_contents(Search *search, File file)
{
    /* A library that calls dlopen may do so from its constructor. */
    static const char *const markers[] = {MARKERS, "dlopen", "dlmopen"};
    size_t count = 0;
    const ElfW(Dyn) *entries = dynamic_section(file, &count);
    size_t size = entries ? value_of(entries, count, DT_STRSZ) : 0;
    const char *names = size ? bytes_at(file, value_of(entries, count, DT_STRTAB), size) : NULL;
    if (!names || names[size - 1])
        return true;
    for (size_t i = 0; i < sizeof markers / sizeof *markers; i++)
        if (memmem(names, size, markers[i], strlen(markers[i]) + 1))
            return true;
    size_t folders = value_of(entries, count, DT_RUNPATH) ?: value_of(entries, count, DT_RPATH);
    for (size_t i = 0; i < count; i++) {
        size_t name = entries[i].d_un.d_val;
        if (entries[i].d_tag == DT_NEEDED
            && (name >= size || folders >= size || is_suspect(search, names + name, names + folders, file.path)))
            return true;
    }
    return false;
}

static bool exists(char *path, int length) { return length < MOST_PATH && access(path, F_OK) == 0; }

/* Approximates the dynamic linker's search. Libraries of one name are assumed to be alike. */
static bool locate(const Search *search, const char *name, const char *folders, const char *needed_by,
                   char *path)
{
    static const char origin[] = "$ORIGIN";
    if (strchr(name, '/'))
        return exists(path, snprintf(path, MOST_PATH, "%s", name));
    for (int length; *folders; folders += length + (folders[length] == ':')) {
        int skipped = strncmp(folders, origin, strlen(origin)) == 0 ? strlen(origin) : 0;
        int home = skipped ? strrchr(needed_by, '/') - needed_by : 0;
        length = strcspn(folders, ":");
        if (exists(path, snprintf(path, MOST_PATH, "%.*s%.*s/%s", home, needed_by, length - skipped,
                                  folders + skipped, name)))
            return true;
    }
    for (unsigned i = 0; search->folders && i < search->folders->dls_cnt; i++)
        if (exists(path, snprintf(path, MOST_PATH, "%s/%s", search->folders->dls_serpath[i].dls_name, name)))
            return true;
    return false;
}

static bool is_suspect(Search *search, const char *name, const char *own_folders, const char *needed_by)
{
    char path[MOST_PATH];
    void *loaded = search->open(name, RTLD_LAZY | RTLD_NOLOAD);
    if (loaded)
        return dlclose(loaded) != 0;
    bool found = --search->files_left >= 0 && locate(search, name, own_folders, needed_by, path);
    int descriptor = found ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct stat about;
    void *bytes = descriptor >= 0 && fstat(descriptor, &about) == 0
                      ? mmap(NULL, about.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : MAP_FAILED;
    if (descriptor >= 0)
        close(descriptor);
    if (bytes == MAP_FAILED)
        return true;
    bool suspect = has_suspect_contents(search, (File){bytes, about.st_size, path});
    munmap(bytes, about.st_size);
    return suspect;
}

bool may_load_traced_library(const char *file, void *caller, Dlopen *real_dlopen)
{
    enum { MOST_FILES = 16 };
    Search search = {real_dlopen, NULL, MOST_FILES};
    Dl_info about;
    Dl_serinfo sizes;
    void *library;
    if (dladdr1(caller, &about, &library, RTLD_DL_LINKMAP)
        && dlinfo(library, RTLD_DI_SERINFOSIZE, &sizes) == 0 && (search.folders = malloc(sizes.dls_size))) {
        *search.folders = sizes;
        dlinfo(library, RTLD_DI_SERINFO, search.folders);
    }
    bool suspect = is_suspect(&search, file, "", "");
    free(search.folders);
    dlerror();
    return suspect;
}
