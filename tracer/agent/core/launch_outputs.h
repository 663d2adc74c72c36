/* What the APIs' rules for `--keep-outputs` share. */
#pragma once

static inline bool keeps_outputs(const Thread *t)
{
    return unlikely(t->session->keep_outputs) && !t->session->calls_only && !t->nesting.in_runtime;
}

/* `key` is "object" or "address". */
static inline void put_launch_output(Thread *t, const char *key, uint64_t value, Region copy)
{
    begin_note(t, "kept", 2);
    key_uint(t, key, value);
    put_text(t, "data");
    put_region_data(t, copy);
}

static inline void warn_outputs_not_kept(Thread *t)
{
    begin_fact(t, "warning", 1);
    key_text(t, "text",
             "the outputs of some launches were not kept: they waited for the host, ran for "
             "over 10 s, or their memory could not be read");
}
