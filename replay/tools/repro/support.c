#define _GNU_SOURCE
#include "support.h"

#include <fcntl.h>
#include <fenv.h>
#include <math.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

char *inputs, *expected;

static double relative, absolute;
static struct {
    size_t compared, wrong, rounded;
} *results; /* shared with child processes */

static struct Gap {
    size_t from, to;
} *gaps;
static struct Range {
    uint64_t recorded, size, live;
} *ranges;
static size_t gap_count, range_count;
static double rounding; /* allowed in the next comparison */

static const size_t widths[] = {1, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8};

void fail(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    printf("FAIL: ");
    vprintf(format, values);
    printf("\n");
    va_end(values);
    _exit(1);
}

static void *mapped(void *at, size_t size, int flags, int file)
{
    void *memory = mmap(at, size, PROT_READ | PROT_WRITE, flags | MAP_NORESERVE, file, 0);
    if (memory == MAP_FAILED)
        fail("no room for %zu bytes", size);
    return memory;
}

static void *resized(void *memory, size_t size)
{
    if (!(memory = realloc(memory, size + 1)))
        fail("no room for %zu bytes", size);
    return memory;
}

char *room(size_t size, size_t page_offset)
{
    char *pages = mapped(NULL, page_offset + size + 1, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return pages + page_offset;
}

static char *read_sized(const char *name, size_t *size)
{
    struct stat about;
    int file = open(name, O_RDONLY);
    if (file < 0 || fstat(file, &about))
        fail("cannot read %s; run this program in its own folder", name);
    char *contents = room(*size = about.st_size, 0);
    if (*size)
        mapped(contents, *size, MAP_PRIVATE | MAP_FIXED, file);
    close(file);
    return contents;
}

char *read_file(const char *name)
{
    size_t size;
    return read_sized(name, &size);
}

size_t size_of_file(const char *name)
{
    size_t size;
    read_sized(name, &size);
    return size;
}

static char *read_exactly(const char *name, size_t wanted)
{
    size_t size;
    char *contents = read_sized(name, &size);
    if (size != wanted)
        fail("%s has %zu bytes, and should have %zu", name, size, wanted);
    return contents;
}

static double bound(const char *name, double usual)
{
    char *text = getenv(name), *end;
    if (!text || !*text)
        return usual;
    double value = strtod(text, &end);
    if (*end || !isfinite(value) || value < 0)
        fail("%s must be a number such as 1e-5", name);
    return value;
}

void start(size_t input_bytes, size_t expected_bytes, double rtol, double atol)
{
    setvbuf(stdout, NULL, _IOLBF, 0); /* a crash loses no line */
    inputs = read_exactly("inputs.bin", input_bytes);
    expected = read_exactly("expected.bin", expected_bytes);
    relative = bound("RTOL", rtol);
    absolute = bound("ATOL", atol);
    results = mapped(NULL, sizeof *results, MAP_SHARED | MAP_ANONYMOUS, -1);
}

void allow_stacks(uint64_t own, uint64_t of_threads)
{
    struct rlimit limit;
    if (!getrlimit(RLIMIT_STACK, &limit) && limit.rlim_cur < own) {
        limit.rlim_cur = own < limit.rlim_max ? own : limit.rlim_max;
        setrlimit(RLIMIT_STACK, &limit);
    }
    pthread_attr_t defaults;
    size_t size;
    if (!pthread_getattr_default_np(&defaults) && !pthread_attr_getstacksize(&defaults, &size)
        && size < of_threads && !pthread_attr_setstacksize(&defaults, of_threads))
        pthread_setattr_default_np(&defaults);
}

void set_float_mode(uint64_t mode)
{
    union {
        uint64_t recorded;
        femode_t live;
    } both = {mode};
    fesetmode(&both.live);
}

void run(void (*calls)(void), int alone)
{
    int status = 0;
    pid_t child = alone ? fork() : 0;
    if (!child) {
        calls();
        fflush(stdout);
        if (alone)
            _exit(0);
    } else if (child < 0 || waitpid(child, &status, 0) < 0 || status) {
        if (child > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 3)
            _exit(3); /* it has said why it cannot run here */
        fail("a process ended early");
    }
}

int verdict(const char *caveat)
{
    if (results->wrong)
        printf("FAIL: %zu of %zu results differ\n", results->wrong, results->compared);
    else if (results->rounded)
        printf("INCOMPLETE: %zu of %zu results differ only as far as the order of a sum explains; "
               "give RTOL or ATOL\n", results->rounded, results->compared);
    else if (caveat)
        printf("INCOMPLETE: no result differs, but %s\n", caveat);
    else
        printf("PASS: %zu of %zu results match\n", results->compared, results->compared);
    return results->wrong ? 1 : caveat || results->rounded ? 3 : 0;
}

void leave_out_all(const size_t (*bounds)[2], size_t count)
{
    gaps = resized(gaps, (gap_count + count) * sizeof *gaps);
    for (size_t i = 0; i < count; i++)
        gaps[gap_count++] = (struct Gap){bounds[i][0], bounds[i][1]};
}

void leave_out(size_t from, size_t to)
{
    leave_out_all(&(const size_t[2]){from, to}, 1);
}

/* Puts the bytes that are left out back as they are in `kept`. */
static void fill_gaps(char *bytes, const char *kept)
{
    for (; gap_count; gap_count--) {
        struct Gap gap = gaps[gap_count - 1];
        memcpy(bytes + gap.from, kept + gap.from, gap.to - gap.from);
    }
}

void stop_relocating(uint64_t recorded)
{
    size_t kept = 0;
    for (size_t i = 0; i < range_count; i++)
        if (ranges[i].recorded != recorded)
            ranges[kept++] = ranges[i];
    range_count = kept;
}

void relocate(uint64_t recorded, size_t size, const void *live)
{
    stop_relocating(recorded);
    ranges = resized(ranges, (range_count + 1) * sizeof *ranges);
    ranges[range_count++] = (struct Range){recorded, size, (uintptr_t)live};
}

static uint64_t live_word(const char *recorded)
{
    uint64_t word;
    memcpy(&word, recorded, 8);
    for (size_t i = range_count; word && i--;)
        if (word - ranges[i].recorded <= ranges[i].size)
            return word - ranges[i].recorded + ranges[i].live;
    return word;
}

static size_t size_of(Shape shape)
{
    return shape.width * shape.rows * shape.slices;
}

static size_t row_start(Shape shape, size_t row)
{
    return row / shape.rows * shape.slice_pitch + row % shape.rows * shape.row_pitch;
}

static char *packed(const char *memory, Shape shape)
{
    char *bytes = resized(NULL, size_of(shape));
    for (size_t row = 0; row < shape.rows * shape.slices; row++)
        memcpy(bytes + row * shape.width, memory + row_start(shape, row), shape.width);
    return bytes;
}

/* Bytes that are left out are never touched: a command may be writing them. */
static void put_row(char *to, const char *from, size_t start, size_t width)
{
    if (!gap_count) {
        memcpy(to, from + start, width);
        return;
    }
    for (size_t at = start; at < start + width; at++) {
        size_t gap = 0;
        while (gap < gap_count && (at < gaps[gap].from || at >= gaps[gap].to))
            gap++;
        if (gap == gap_count)
            to[at - start] = from[at];
    }
}

void load(char *to, const char *from, Shape shape)
{
    char *bytes = packed(from, BYTES(size_of(shape)));
    for (size_t at = 0; range_count && at + 8 <= size_of(shape); at += 8)
        memcpy(bytes + at, &(uint64_t){live_word(from + at)}, 8);
    for (size_t row = 0; row < shape.rows * shape.slices; row++)
        put_row(to + row_start(shape, row), bytes, row * shape.width, shape.width);
    gap_count = 0;
    free(bytes);
}

char *copy_of(const char *from, Shape shape, size_t size, size_t page_offset)
{
    char *copy = room(size, page_offset);
    load(copy, from, shape);
    return copy;
}

void scramble(char *memory, Shape shape)
{
    for (size_t row = 0; row < shape.rows * shape.slices; row++)
        memset(memory + row_start(shape, row), 0xcb, shape.width);
}

static long double half_value(unsigned bits)
{
    unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    long double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                       : exponent     ? (1024.0L + fraction) * (1u << exponent) / (1 << 25)
                                      : fraction / 16777216.0L;
    return bits >> 15 ? -size : size;
}

static long double value_at(const char *bytes, size_t size, Type type)
{
    union {
        uint64_t bits;
        float single;
        double twice;
    } value = {0};
    memcpy(&value, bytes, size);
    size_t unused = 64 - 8 * widths[type];
    switch (type) {
    case FLOAT16: return half_value(value.bits);
    case FLOAT32: return value.single;
    case FLOAT64: return value.twice;
    case INT8: case INT16: case INT32: case INT64: return (int64_t)(value.bits << unused) >> unused;
    default: return value.bits;
    }
}

/* The relative tolerance is for floats alone. Without a tolerance, all bits must be equal. */
static int is_close(long double found, long double wanted, Type type)
{
    if (type == UNTYPED || !(relative || absolute))
        return 0;
    if (!isfinite(found) || !isfinite(wanted))
        return found == wanted || (isnan(found) && isnan(wanted));
    long double distance = found > wanted ? found - wanted : wanted - found;
    return distance <= absolute + (type <= FLOAT64 ? relative * (wanted < 0 ? -wanted : wanted) : 0);
}

void allow_rounding(double share)
{
    rounding = share;
}

/* Also prints a tolerance that would pass. */
static int is_rounding(const char *found, const char *wanted, size_t size, Type type)
{
    long double largest = 0, worst = 0;
    for (size_t at = 0, width = widths[type]; rounding && at + width <= size; at += width) {
        long double got = value_at(found + at, width, type), want = value_at(wanted + at, width, type);
        if (isfinite(want) && fabsl(want) > largest)
            largest = fabsl(want);
        if (memcmp(found + at, wanted + at, width) && !(fabsl(got - want) <= worst))
            worst = isfinite(got - want) ? fabsl(got - want) : INFINITY;
    }
    if (!rounding || !isfinite(worst) || worst > rounding * largest)
        return 0;
    printf("  that can be rounding: ATOL=%.0Le would pass\n", 8 * worst);
    return 1;
}

char *compared_bytes(const char *found, const char *wanted, Shape shape)
{
    char *bytes = packed(found, shape);
    fill_gaps(bytes, wanted);
    return bytes;
}

size_t differing_results(void)
{
    return results->wrong + results->rounded;
}

void compare(const char *what, const char *found, const char *wanted, Shape shape, Type type)
{
    size_t size = size_of(shape), width = widths[type], wrong = 0;
    char *bytes = compared_bytes(found, wanted, shape);
    for (size_t at = 0; range_count && at + 8 <= size; at += 8)
        if (!memcmp(bytes + at, &(uint64_t){live_word(wanted + at)}, 8))
            memcpy(bytes + at, wanted + at, 8);
    for (size_t at = memcmp(bytes, wanted, size) ? 0 : size; at < size; at += width) {
        size_t part = size - at < width ? size - at : width;
        long double got = value_at(bytes + at, part, type), want = value_at(wanted + at, part, type);
        int digits = width == 8 ? 19 : 10;
        if (memcmp(bytes + at, wanted + at, part) && !is_close(got, want, type) && !wrong++)
            printf("%s: %s %zu is %.*Lg, and should be %.*Lg", what, type ? "element" : "byte",
                   at / width, digits, got, digits, want);
    }
    if (wrong)
        printf("; %zu of %zu differ\n", wrong, (size + width - 1) / width);
    results->compared++;
    if (wrong)
        ++*(is_rounding(bytes, wanted, size, type) ? &results->rounded : &results->wrong);
    rounding = 0;
    free(bytes);
}
