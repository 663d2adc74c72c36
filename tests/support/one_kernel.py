"""The kernels for one_kernel.c. They share one source, so that it is compiled once."""

_NAN_AT_7 = "sqrt(i == 7 ? -in[i] : in[i])"

# `o` and `bytes` are `out` by other types, and `writable` is `in` without its const.
BODIES = {
    "twice": "if (!WRONG) o[i] = 2 * in[i];",
    "zeros": "if (!WRONG) o[i] = 0;",
    "maximum": "if (!WRONG) o[i] = max(o[i], in[i]);",
    "bytes": "if (!WRONG || i != 203) bytes[i] = i;",
    "wrong byte": "bytes[i] = WRONG && i == 203 ? 0 : i;",
    "through const": "o[i] = 1; if (!WRONG) writable[i] = 5;",
    "half a buffer": "if (i < 512 && !WRONG) writable[i] = 2 * in[i + 512];",
    "indexed": "if (!WRONG) o[i] = in[((long)in[i] - i - 1) << 32];",
    "absolute": "writable[i] = fabs(in[i]);",
    "accumulate": "o[i] = in[i] + (o[i] > 0 ? o[i] : 0);",
    "step": "o[i] = WRONG && in[0] == 2 && i == 5 ? 0 : in[i] + 1;",
    "step through const": "o[i] = in[i]; writable[i] += 1 + WRONG;",
    "wrong in task 1": "o[i] = 2 * in[i] + (WRONG && in[0] == 101);",
    "axpy": "o[i] = 2 * in[i] + alpha * o[i];",
    "scale": "o[i] = alpha * in[i];",
    "nan": f"o[i] = {_NAN_AT_7};",
    "nan in a struct": f"if (i < 512) ((global Pair *)out)[i] = (Pair){{i, {_NAN_AT_7}}};",
    "nan as a half": f"vstore_half({_NAN_AT_7}, i, (global half *)out);",
    "nan through const": f"o[i] = 0; writable[i] = {_NAN_AT_7};",
    "nan beside alpha": f"o[i] = i == 3 ? alpha : {_NAN_AT_7};",
}

_SOURCE = """
#ifndef WRONG
#define WRONG 0
#endif
typedef struct {{ int id; float value; }} Pair;
kernel void k(global const float *in, global {out} *out, float alpha, int which)
{{
    int i = get_global_id(0);
    global float *o = (global float *)out, *writable = (global float *)in;
    global uchar *bytes = (global uchar *)out;
{cases}
}}
"""


def source_and_number(name, out):
    """A name that is not in `BODIES` is a body itself, and gets a source of its own."""
    bodies = BODIES if name in BODIES else {name: name}
    cases = "\n".join(f"if (which == {n}) {{ {body} }}" for n, body in enumerate(bodies.values()))
    return _SOURCE.format(out=out, cases=cases), str([*bodies].index(name))
