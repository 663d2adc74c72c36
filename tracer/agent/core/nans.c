/* Small negative integers are NaNs too, so only the bit patterns that processors produce count.
 * Without a declared type, the values around one then tell whether it is a float. */
#include "agent.h"
#include "nans.h"

enum { BLOCK = 64, LONGEST_STRUCT = 8, MOST_LOOKS = 64 }; /* the first two are in elements */

static const uint32_t FLOAT_NAN = 0x7fc00000, FLOAT_INFINITY = 0x7f800000;
static const uint32_t DOUBLE_NAN = 0x7ff80000, DOUBLE_INFINITY = 0x7ff00000; /* the upper halves */
static const uint32_t NVIDIA_NAN = 0x7fffffff; /* which is also the largest int */

typedef uint32_t Word __attribute__((aligned(1), may_alias));

/* Elements of one width. The word that has an element's sign and exponent stands for it. */
typedef struct {
    const Word *words;
    size_t count;
    bool are_wide;
} Values;

static Values values_of(const void *data, size_t size, Elements type)
{
    return (Values){data, size / (type == DOUBLES ? 8 : 4), type == DOUBLES};
}

static uint32_t top_of(Values v, size_t i) { return v.words[v.are_wide ? 2 * i + 1 : i]; }
static uint32_t rest_of(Values v, size_t i) { return v.are_wide ? v.words[2 * i] : 0; }
static uint32_t magnitude(uint32_t word) { return word << 1 >> 1; }

static bool is_produced_nan(Values v, size_t i)
{
    uint32_t top = top_of(v, i);
    return v.are_wide ? magnitude(top) == DOUBLE_NAN && !rest_of(v, i)
                      : magnitude(top) == FLOAT_NAN || top == NVIDIA_NAN;
}

/* Integers that stand for "infinitely far" read as floats of a usual size. */
static bool is_sentinel(uint32_t word)
{
    return word - 999990000 < 20000 || word == 0x3f3f3f3f || word == INT32_MAX / 2;
}

/* Zeros, infinities and those NaNs say nothing of the type, and are not `telling`. */
typedef struct {
    size_t all, nans, telling;
    size_t usual; /* about 1e-15 to 1e12, or 1e-60 to 1e60 */
    size_t large; /* finite and above that, as just before an overflow */
    size_t like_integers;
} Census;

static Census census(Values v, size_t first, size_t end, size_t step)
{
    Census c = {0};
    for (size_t i = first; i < end; i += step) {
        uint32_t size = magnitude(top_of(v, i)), exponent = size >> (v.are_wide ? 20 : 23);
        uint32_t least = v.are_wide ? 823 : 77, most = v.are_wide ? 1223 : 167;
        uint32_t infinity = v.are_wide ? DOUBLE_INFINITY : FLOAT_INFINITY;
        c.all++;
        c.nans += is_produced_nan(v, i);
        if (is_produced_nan(v, i) || (!rest_of(v, i) && (!size || size == infinity)))
            continue;
        c.telling++;
        c.usual += least <= exponent && exponent <= most && !is_sentinel(size);
        c.large += exponent > most && size < infinity;
        c.like_integers += !exponent || size >= infinity || is_sentinel(size);
    }
    return c;
}

static bool is_mostly_usual(Census c) { return c.telling && 4 * c.usual >= 3 * c.telling; }

/* Whether it may be an integer in an array of structs, or the lower half of a double. */
static bool is_in_another_member(Values v, size_t first, size_t end, size_t at)
{
    for (size_t length = 2; length <= LONGEST_STRUCT; length++) {
        Census member = census(v, first + (at - first) % length, end, length);
        bool holds_limits = top_of(v, at) == NVIDIA_NAN && 2 * member.nans > member.all;
        if (member.all > 1 && (member.telling ? 2 * member.usual < member.telling : holds_limits))
            return true;
    }
    return false;
}

static bool is_float(Values v, size_t at, Elements earlier)
{
    size_t first = at - LESSER(at, BLOCK), end = LESSER(at + BLOCK, v.count);
    Census around = census(v, first, end, 1);
    bool is_limit = top_of(v, at) == NVIDIA_NAN, were_floats = earlier == (v.are_wide ? DOUBLES : FLOATS);
    if (!around.telling)
        return were_floats || !is_limit;
    if (were_floats && 10 * (around.usual + around.large) >= 9 * around.telling)
        return true;
    if (!is_mostly_usual(around) || (earlier == DOUBLES && !v.are_wide))
        return false;
    return !is_in_another_member(v, first, end, at);
}

/* A fixed count and no early exit let the compiler use vectors. */
static bool block_may_have_nan(const Word *words, uint32_t least)
{
    uint32_t found = 0;
    for (int i = 0; i < BLOCK; i++)
        found |= (int32_t)(words[i] & 0x7fffffff) >= (int32_t)least;
    return found;
}

/* The first word from `start` on that, as a float, is no less than infinity. */
static size_t next_candidate(const Word *words, size_t start, size_t count)
{
    for (;; start++) {
        while (start % BLOCK == 0 && start + BLOCK <= count && !block_may_have_nan(words + start, FLOAT_INFINITY))
            start += BLOCK;
        if (start >= count || magnitude(words[start]) >= FLOAT_INFINITY)
            return start;
    }
}

Nan find_nan(const void *data, size_t size, Elements declared, Elements earlier)
{
    const size_t count = declared == INTEGERS ? 0 : size / 4;
    const Values floats = values_of(data, size, FLOATS), doubles = values_of(data, size, DOUBLES);
    for (size_t at = 0; (at = next_candidate(data, at, count)) < count; at++) {
        bool is_wide = at % 2 && is_produced_nan(doubles, at / 2);
        Nan nan = is_wide ? (Nan){DOUBLES, at / 2} : (Nan){FLOATS, at};
        if (!(is_wide || is_produced_nan(floats, at)))
            continue;
        if (declared == nan.type || is_float(is_wide ? doubles : floats, nan.element, declared ?: earlier))
            return nan;
        at += count / MOST_LOOKS; /* integers may hold the pattern everywhere */
    }
    return (Nan){0};
}

Elements guess_elements(const void *data, size_t size)
{
    const Values floats = values_of(data, size, FLOATS), doubles = values_of(data, size, DOUBLES);
    const size_t step = 2 * (floats.count / BLOCK + 1);
    Census lower = census(floats, 0, floats.count, step), upper = census(floats, 1, floats.count, step);
    if (is_mostly_usual(lower) && (!upper.telling || is_mostly_usual(upper)))
        return FLOATS;
    if (is_mostly_usual(census(doubles, 0, doubles.count, step / 2)))
        return lower.telling ? DOUBLES : UNTYPED;
    return 2 * (lower.like_integers + upper.like_integers) > lower.telling + upper.telling ? INTEGERS : UNTYPED;
}
