/* The runtime tells its mappings only by printing them. */
#include "rules.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <sys/mman.h>

static struct link_map *library; /* the runtime */

/* The word through which the runtime reaches a symbol of another library, or NULL. */
static void **import_slot(const char *name)
{
    uintptr_t value[DT_NUM] = {0}, base = library->l_addr;
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag; entry++)
        if (0 < entry->d_tag && entry->d_tag < DT_NUM)
            value[entry->d_tag] = entry->d_un.d_val;
    const ElfW(Sym) *symbols = (void *)value[DT_SYMTAB];
    const int tables[][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (int i = 0; i < 2; i++) {
        const ElfW(Rela) *at = (void *)value[tables[i][0]], *end = at + value[tables[i][1]] / sizeof *at;
        for (; at < end; at++)
            if (strcmp((char *)value[DT_STRTAB] + symbols[ELF64_R_SYM(at->r_info)].st_name, name) == 0)
                return (void **)(base + at->r_offset);
    }
    return NULL;
}

/* Gives the old value, or NULL if it could not be replaced. */
static void *replace_import(void **slot, void *value)
{
    void *page = (void *)((uintptr_t)slot & -PAGE);
    bool is_protected = slot && !is_writable(slot);
    if (!slot || (is_protected && mprotect(page, PAGE, PROT_READ | PROT_WRITE) != 0))
        return NULL;
    void *old = __atomic_exchange_n(slot, value, __ATOMIC_SEQ_CST);
    if (is_protected)
        mprotect(page, PAGE, PROT_READ);
    return old;
}

/* Set in the thread that has the table printed. */
static __thread Thread *probe __attribute__((tls_model("initial-exec")));

/* A block's name may have gone with a library that was unloaded. The runtime would crash on it. */
static size_t checked_strlen(const char *text)
{
    int line, column;
    if (!probe || (library->l_addr <= (uintptr_t)text && text < (char *)library->l_ld))
        return strlen(text);
    bool is_name = readable_length(probe, text, 0) >= 0
                   && (!strchr(text, ';') || sscanf(text, ";%*[^;];%*[^;];%9d;%9d;", &line, &column) == 2);
    return is_name ? strlen(text) : 0;
}

static int64_t info_level = -1; /* as the program last set it */

void keep_info_level(uint32_t level) { STORE(info_level, level); }

/* Before LLVM 19 no function prints the table, but with this bit every construct does. */
static void print_by_empty_construct(FILE *stream)
{
    enum { DUMP_TABLE = 0x4 };
    int64_t level = LOAD(info_level);
    real___tgt_set_info_flag(DUMP_TABLE);
    if (real_omp_get_num_devices())
        real___tgt_target_data_begin_mapper(NULL, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL);
    real___tgt_set_info_flag(level < 0 ? atoi(getenv("LIBOMPTARGET_INFO") ?: "0") : level);
    STORE(info_level, level);
    fputc('\n', stream); /* an empty table prints nothing, which would read as no answer */
}

/* Only the runtime's own output is diverted: the program's other threads may be printing. */
static void print_table(FILE *stream)
{
    static FILE *diverted;
    void *code = entry_of(FUNCTION___tgt_set_info_flag);
    if (runtime_is_unknown || !code || !dladdr1(code, &(Dl_info){0}, (void **)&library, RTLD_DL_LINKMAP))
        return;
    const char *const names[] = {"stdout", "stderr", "strlen"};
    void *const ours[] = {&diverted, &diverted, checked_strlen};
    void *theirs[3];
    diverted = stream;
    for (int i = 0; i < 3; i++)
        theirs[i] = replace_import(import_slot(names[i]), ours[i]);
    probe = &(Thread){0};
    if (real_ompx_dump_mapping_tables && theirs[0])
        real_ompx_dump_mapping_tables();
    else if (theirs[1])
        print_by_empty_construct(stream);
    probe = NULL;
    for (int i = 0; i < 3; i++)
        if (theirs[i])
            replace_import(import_slot(names[i]), theirs[i]);
}

/* Left out: a block that a `nowait` region is about to free, and an unloaded library's global. */
static bool is_alive(const Row *row)
{
    if (!row->is_permanent)
        return row->size && row->count + row->holds;
    bool is_associated = strncmp(row->name, ";unknown;", strlen(";unknown;")) == 0;
    return row->size && (is_associated || global_at((Range){row->host, row->size, 0}).size);
}

static bool parse(const char *line, Row *row)
{
    char count[24], holds[24];
    int after_prefix = 0, name_at = 0;
    sscanf(line, "%*s device %*d info:%n", &after_prefix);
    /* Intel's rows begin with the device's number alone. */
    if (after_prefix)
        sscanf(line, "%*s device %d", &row->device);
    else if (sscanf(line, "%d%n", &row->device, &after_prefix) != 1)
        return false;
    line += after_prefix;
    sscanf(line, " %" SCNxPTR " %" SCNxPTR " %zu %23s %23s %n", &row->host, &row->address, &row->size,
           count, holds, &name_at);
    if (!name_at)
        return false;
    row->is_permanent = strcmp(count, "INF") == 0;
    row->count = strtoull(count, NULL, 10);
    row->holds = strtoull(holds, NULL, 10);
    const char *name = line + name_at, *place = strstr(name, " at ");
    /* As a compiler spells a map's name. */
    snprintf(row->name, sizeof row->name, ";%.*s;unknown;0;0;;",
             place ? (int)LESSER(place - name, 100) : 0, name);
    return true;
}

static int by_address(const void *left, const void *right)
{
    const Row *a = left, *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

/* `rows` is NULL if the runtime cannot tell. The caller frees it. */
Table read_table(void)
{
    char *text = NULL, *rest;
    size_t size = 0, lines = 0;
    Table table = {0};
    FILE *stream = open_memstream(&text, &size);
    begin_snapshot();
    print_table(stream);
    end_snapshot();
    fclose(stream);
    for (size_t i = 0; i < size; i++)
        lines += text[i] == '\n';
    table.rows = lines ? allocate((lines + 1) * sizeof(Row)) : NULL;
    for (char *line = strtok_r(text, "\n", &rest); lines && line; line = strtok_r(NULL, "\n", &rest))
        table.count += parse(line, &table.rows[table.count]) && is_alive(&table.rows[table.count]);
    free(text);
    if (lines)
        qsort(table.rows, table.count, sizeof(Row), by_address);
    return table;
}

static int holding(const void *key, const void *member)
{
    uintptr_t address = *(const uintptr_t *)key;
    const Row *row = member;
    return address < row->address ? -1 : address - row->address >= row->size;
}

const Row *row_at(const Table *table, uintptr_t address)
{
    return table->count ? bsearch(&address, table->rows, table->count, sizeof(Row), holding) : NULL;
}
