/* Finds the host memory that a bare pointer leads to, for kernels that use the host's memory.
 *
 * Nothing follows malloc while the program runs, so glibc's heaps are walked when they are needed.
 * Anything else is known only by the segment or the mapping that it lies in.
 */
#include "rules.h"

#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

extern void *__libc_stack_end;

enum { WORD = sizeof(size_t), HEADER = 2 * WORD, LEAST_CHUNK = 32 };
enum { PREVIOUS_IN_USE = 1, MMAPPED = 2, CHUNK_FLAGS = 7 };
enum { ARENA_ALIGNMENT = 64 << 20, ARENA_SIZE_AT = 2 * WORD, LONGEST_ARENA_HEADER = 4096 };

typedef struct Area {
    uintptr_t start, end;
    bool is_anonymous, is_main_heap, is_main_stack, was_walked;
    uintptr_t *chunks; /* where each begins, if it is a heap; the last is the unused top */
    size_t chunk_count;
} Area;

static bool is_devices(const char *path)
{
    return strncmp(path, "/dev/", strlen("/dev/")) == 0 && !strstr(path, "/dev/shm/") && !strstr(path, "/dev/zero");
}

static void read_areas(HostLayout *layout)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL, access;
    size_t room = 0;
    layout->was_read = true;
    while (maps && getline(&line, &room, maps) > 0) {
        Area area = {0};
        int name = 0;
        sscanf(line, "%" SCNxPTR "-%" SCNxPTR " %c%*s %*s %*s %*s %n", &area.start, &area.end, &access, &name);
        if (!name || access != 'r' || is_devices(line + name))
            continue;
        area.is_anonymous = !line[name];
        area.is_main_heap = strcmp(line + name, "[heap]\n") == 0;
        area.is_main_stack = strcmp(line + name, "[stack]\n") == 0;
        Area *last = layout->count ? &layout->areas[layout->count - 1] : NULL;
        if (last && last->end == area.start && last->is_main_heap && area.is_main_heap) {
            last->end = area.end;
            continue;
        }
        if (!(layout->areas = realloc(layout->areas, (layout->count + 1) * sizeof area)))
            abort();
        layout->areas[layout->count++] = area;
    }
    free(line);
    if (maps)
        fclose(maps);
}

static int holding(const void *key, const void *member)
{
    const Area *area = member;
    return (uintptr_t)key < area->start ? -1 : (uintptr_t)key >= area->end;
}

static size_t size_word(uintptr_t chunk) { return LOAD(*(size_t *)(chunk + WORD)); }

/* Fills `chunks` if a chain of them leads from `chunk` to exactly `end`. */
static bool walk(Thread *t, Area *area, uintptr_t chunk, uintptr_t end)
{
    size_t count = 0;
    while (chunk < end && readable(t, (void *)chunk, HEADER)) {
        size_t size = size_word(chunk) & ~(size_t)CHUNK_FLAGS;
        if (size < LEAST_CHUNK || size % HEADER || size > end - chunk)
            return false;
        area->chunks[count++] = chunk;
        chunk += size;
    }
    area->chunk_count = chunk == end ? count : 0;
    return area->chunk_count;
}

static size_t chunk_list_bytes(const Area *area) { return (area->end - area->start) / LEAST_CHUNK * 2 * WORD; }

static void walk_heap(Thread *t, Area *area)
{
    area->was_walked = true;
    bool is_arena = area->is_anonymous && area->start % ARENA_ALIGNMENT == 0;
    if (!area->is_main_heap && !is_arena)
        return;
    uintptr_t end = is_arena ? area->start + *(size_t *)(area->start + ARENA_SIZE_AT) : (uintptr_t)sbrk(0);
    if (end - area->start > 2 * (area->end - area->start))
        return;
    /* malloc would change the heap that is to be walked. */
    void *list = mmap(NULL, chunk_list_bytes(area), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (list == MAP_FAILED)
        return;
    area->chunks = list;
    /* The size of a thread arena's header depends on glibc's version. */
    for (size_t skipped = 0; skipped <= (is_arena ? LONGEST_ARENA_HEADER : 0); skipped += HEADER)
        if (walk(t, area, area->start + skipped, end))
            return;
}

/* Empty if the pointer leads to no chunk that is in use. */
static Range chunk_at(const Area *area, uintptr_t pointer)
{
    size_t low = 0, high = area->chunk_count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(area->chunks[middle] + HEADER <= pointer ? &low : &high) = middle;
    }
    if (high == area->chunk_count || pointer < area->chunks[low] + HEADER)
        return (Range){0};
    uintptr_t start = area->chunks[low] + HEADER, next = area->chunks[high];
    return size_word(next) & PREVIOUS_IN_USE ? (Range){start, next + WORD - start, 0} : (Range){0};
}

/* A large allocation has pages of its own, and its header at the start of the first. */
static Range mmapped_chunk_at(const Area *area, uintptr_t pointer)
{
    for (uintptr_t page = pointer & -PAGE; area->is_anonymous && page >= area->start && is_mapped((void *)page); page -= PAGE) {
        size_t size = size_word(page) - MMAPPED;
        if (!*(size_t *)page && size && size % PAGE == 0 && size <= area->end - page)
            return pointer < page + size ? (Range){page + HEADER, size - HEADER, 0} : (Range){0};
    }
    return (Range){0};
}

static int find_segment(struct dl_phdr_info *module, size_t size, void *wanted)
{
    (void)size;
    Extent *extent = wanted;
    uintptr_t pointer = extent->range.start;
    for (const ElfW(Phdr) *p = module->dlpi_phdr; p < module->dlpi_phdr + module->dlpi_phnum; p++) {
        uintptr_t start = module->dlpi_addr + p->p_vaddr;
        if (p->p_type == PT_LOAD && pointer - start < p->p_memsz) {
            extent->range.size = start + p->p_memsz - pointer;
            extent->kind = *module->dlpi_name ? IN_OTHER_MEMORY : IN_OWN_VARIABLES;
            return true;
        }
    }
    return false;
}

Extent extent_at(Thread *t, HostLayout *layout, uintptr_t pointer)
{
    if (!layout->was_read)
        read_areas(layout);
    Area *area = layout->count ? bsearch((void *)pointer, layout->areas, layout->count, sizeof *area, holding) : NULL;
    if (!area)
        return (Extent){0};
    if (area->is_main_stack) {
        /* Below are this call's own frames, and above are the arguments and the environment. */
        bool is_ours = (uintptr_t)layout - area->start < area->end - area->start;
        uintptr_t low = is_ours ? layout->lowest_frame : area->start, end = (uintptr_t)__libc_stack_end;
        Range frames = {pointer, low <= pointer && pointer < end ? end - pointer : 0, 0};
        return (Extent){frames, is_ours ? IN_OWN_VARIABLES : IN_OTHER_MEMORY};
    }
    if (!area->was_walked)
        walk_heap(t, area);
    if (area->chunk_count)
        return (Extent){chunk_at(area, pointer), IN_ALLOCATION};
    Extent extent = {{pointer, area->end - pointer, 0}, IN_OTHER_MEMORY};
    Range chunk = dl_iterate_phdr(find_segment, &extent) ? (Range){0} : mmapped_chunk_at(area, pointer);
    return chunk.size ? (Extent){chunk, IN_ALLOCATION} : extent;
}

void free_layout(HostLayout *layout)
{
    for (Area *area = layout->areas; area < layout->areas + layout->count; area++)
        if (area->chunks)
            munmap(area->chunks, chunk_list_bytes(area));
    free(layout->areas);
}
