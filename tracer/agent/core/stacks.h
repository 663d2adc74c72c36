/* The host's call stack of each call. */
#pragma once

/* stacks.c. Call these while a record is open. */
uint32_t number_stack(Thread *t);
/* Its modules and Python files are lines of this text, innermost first. The caller frees it. */
char *describe_stack(Thread *t);
/* For a failed call whose entry record has no stack. */
void put_stack_note(Thread *t);

/* The number of the current stack, or 0. Only the program's own calls have one. */
static inline uint32_t take_stack(Thread *t)
{
    bool is_wanted = t->session->keep_stacks && !t->nesting.in_runtime && !is_synthetic(t);
    return is_wanted ? number_stack(t) : 0;
}
