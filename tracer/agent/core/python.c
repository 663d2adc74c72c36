#include "agent.h"
#include "python.h"
#include "word_map.h"

/* The interpreter's exports, in the order of PYTHON_SYMBOLS in hooks.js. None of these allocates. */
typedef struct {
    const unsigned long *version;
    const uint8_t *code_type;
    void *only_if_free_threaded;
    int (*is_initialized)(void);
    const uint8_t *(*thread_state)(void);
    int (*line_of_frame)(const void *frame); /* since 3.12 */
    int (*line_of_offset)(const void *code, int offset);
    ptrdiff_t (*text_length)(const void *text);
    uint32_t (*letter_at)(const void *text, ptrdiff_t index);
} Exports;

/* Offsets in CPython's private structures. */
typedef struct {
    unsigned cframe, current_frame;                /* in PyThreadState; without one, in _PyCFrame */
    unsigned code, previous, instruction, owner;   /* in _PyInterpreterFrame */
    unsigned header;                               /* what free threading adds to each object */
} Layout;

enum { OLDEST = 11, NEWEST = 15 };
enum { TYPE = 8, TYPE_FLAGS = 168, TYPE_IS_READY = 1 << 12, BYTES_SIZE = 16, BYTES_DATA = 32 };
enum { CODE_VERSION = 92, CODE_FILE = 112, CODE_NAME = 128, CODE_LINES = 136 };
enum { OWNED_BY_INTERPRETER = 3 };
enum { FIRST_LINE_3_11 = 72, BYTECODE_3_11 = 184, IS_ENTRY_3_11 = 68, OUTER_CFRAME_3_11 = 16 };

static Exports python;
static Layout layout;
static unsigned minor; /* zero until an interpreter is loaded */

#define FIELD(type, object, offset) (*(type const *)((const uint8_t *)(object) + (offset)))
#define POINTER(object, offset) FIELD(const uint8_t *, object, offset)

EXPORTED void offtrace_found_python(const Exports *exports)
{
    if (minor)
        return;
    python = *exports;
    unsigned version = *python.version >> 16 & 0xff;
    bool is_free_threaded = python.only_if_free_threaded;
    if (version == 11)
        layout = (Layout){56, 8, 32, 48, 56, 69, 0};
    else if (version == 12)
        layout = (Layout){56, 0, 0, 8, 56, 70, 0};
    else
        layout = (Layout){0, 72, 0, 8, 56, version == 13 ? 70 : is_free_threaded ? 78 : 74,
                          is_free_threaded ? 16 : 0};
    STORE(minor, version);
}

void forget_python_in(uintptr_t start, size_t size)
{
    if ((uintptr_t)python.version - start < size)
        STORE(minor, 0);
}

static void warn_of_version(Thread *t)
{
    static Session *warned;
    if (__atomic_exchange_n(&warned, t->session, __ATOMIC_RELAXED) == t->session)
        return;
    begin_fact(t, "warning", 1);
    key_text(t, "text", "stacks lack Python's frames: this offtrace knows Python 3.11 to 3.15");
}

PythonCursor innermost_python_frame(Thread *t)
{
    unsigned version = LOAD(minor);
    if (version > NEWEST)
        warn_of_version(t);
    /* A library that is still being loaded cannot be called yet, so a flag is read first. */
    if (version < OLDEST || version > NEWEST
        || !(FIELD(unsigned long, python.code_type, TYPE_FLAGS + layout.header) & TYPE_IS_READY)
        || !python.is_initialized())
        return (PythonCursor){0};
    const uint8_t *holder = python.thread_state();
    if (holder && layout.cframe)
        holder = POINTER(holder, layout.cframe);
    return (PythonCursor){holder ? POINTER(holder, layout.current_frame) : NULL, holder};
}

/* Since 3.12, each interpreter loop puts one such frame on the native stack. */
static bool is_marker(const uint8_t *frame)
{
    return minor > 11 && frame[layout.owner] >= OWNED_BY_INTERPRETER;
}

/* NULL for a marker. The low bits of the reference are tags. */
static const uint8_t *code_of(const uint8_t *frame)
{
    const uint8_t *code = is_marker(frame) ? NULL : (void *)(FIELD(uintptr_t, frame, layout.code) & ~3ul);
    return code && POINTER(code, TYPE + layout.header) == python.code_type ? code : NULL;
}

/* Tells a code object from an earlier one at the same address, such as a notebook's last cell. */
static uint64_t identity_of(const uint8_t *code)
{
    if (minor > 11)
        return FIELD(uint32_t, code, CODE_VERSION + layout.header);
    const uint8_t *lines = POINTER(code, CODE_LINES), *file = POINTER(code, CODE_FILE);
    uint64_t size = FIELD(size_t, lines, BYTES_SIZE);
    uint64_t hash = (uintptr_t)file ^ (uint64_t)FIELD(int, code, FIRST_LINE_3_11) << 40 ^ size << 20;
    for (size_t at = 0; at < LESSER(size, 32); at += 8) /* allocations are padded to whole words */
        hash = mix_word(hash, FIELD(uint64_t, lines, BYTES_DATA + at)
                                  << (at + 8 > size ? 8 * (at + 8 - size) : 0));
    return hash;
}

uint64_t hash_python_frames(PythonCursor cursor, uint64_t hash)
{
    unsigned budget = MOST_STACK_FRAMES;
    for (const uint8_t *frame = cursor.frame; frame && budget; frame = POINTER(frame, layout.previous)) {
        const uint8_t *code = code_of(frame);
        if (code) {
            hash = mix_word(mix_word(hash, FIELD(uintptr_t, frame, layout.instruction)), identity_of(code));
            budget--;
        }
    }
    return hash;
}

/* As UTF-8, and ended by a NUL. Python's own conversion would allocate. */
static void write_text(FILE *out, const void *text)
{
    for (ptrdiff_t i = 0; i < LESSER(python.text_length(text), LONGEST_STACK_TEXT / 4); i++) {
        uint32_t letter = python.letter_at(text, i) ?: '?';
        if (letter < 0x80 || (letter >= 0xdc80 && letter <= 0xdcff)) { /* the latter escape bytes */
            fputc(letter & 0xff, out);
            continue;
        }
        int more = letter < 0x800 ? 1 : letter < 0x10000 ? 2 : 3;
        fputc((0xff80 >> more & 0xff) | letter >> 6 * more, out);
        while (more--)
            fputc(0x80 | (letter >> 6 * more & 0x3f), out);
    }
    fputc(0, out);
}

static void write_frame(FILE *out, const uint8_t *frame, const uint8_t *code)
{
    int line = minor > 11
        ? python.line_of_frame(frame)
        : python.line_of_offset(code, POINTER(frame, layout.instruction) - (code + BYTECODE_3_11));
    fprintf(out, "python%c", 0);
    write_text(out, POINTER(code, CODE_FILE + layout.header));
    write_text(out, POINTER(code, CODE_NAME + layout.header));
    fprintf(out, "%x%c", line > 0 ? line : 0, 0);
}

static bool is_last_of_loop(const uint8_t *frame)
{
    return minor > 11 ? is_marker(frame) : frame[IS_ENTRY_3_11];
}

/* An address within the native frame of the interpreter loop that runs this frame. */
static uintptr_t loop_of(PythonCursor cursor)
{
    if (minor == 11)
        return (uintptr_t)cursor.cframe;
    while (cursor.frame && !is_marker(cursor.frame))
        cursor.frame = POINTER(cursor.frame, layout.previous);
    return (uintptr_t)cursor.frame;
}

void write_python_frames(FILE *out, PythonCursor *cursor, uintptr_t below, unsigned *budget)
{
    while (cursor->frame && *budget && loop_of(*cursor) < below) {
        for (bool is_last = false; cursor->frame && *budget && !is_last;) {
            const uint8_t *frame = cursor->frame, *code = code_of(frame);
            if (code) {
                write_frame(out, frame, code);
                --*budget;
            }
            is_last = is_last_of_loop(frame);
            cursor->frame = POINTER(frame, layout.previous);
        }
        if (minor == 11 && cursor->cframe)
            cursor->cframe = POINTER(cursor->cframe, OUTER_CFRAME_3_11);
    }
}
