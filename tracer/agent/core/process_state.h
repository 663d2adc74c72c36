/* The state of the process that a kernel depends on when it runs on the processor. */
#pragma once
#include "agent.h"
#include "arch/float_mode.h"

/* How far the calling thread's stack may grow. */
uint64_t own_stack_size(void);
/* Writes the "process" fact. The runtime's threads get stacks of `thread_stack` bytes, and may use
 * `cpus` processors. Pass 0 for the system's default. */
void put_process_fact(Thread *t, uint64_t thread_stack, int cpus);
