/* The agent's part in ending Frida's threads: see recorder/park_frida.py. */
#include "agent.h"
#include "last_thread.h"

extern char __sanitizer_set_report_path[] __attribute__((weak, visibility("default")));

/* Frida's threads are sent here. A bare exit runs no destructor and frees nothing, so Frida's data
 * stays as it was. A sanitizer keeps its own list of threads, and expects to find them all. */
EXPORTED void offtrace_end_thread(void)
{
    if (!__sanitizer_set_report_path)
        system_call(SYS_exit, 0, 0, 0, 0);
    for (;;)
        pause();
}

/* Hooked in a process that has no gate to do this. */
EXPORTED void offtrace_before_pthread_exit(void)
{
    if (thread_id() == getpid())
        when_this_thread_ends(start_exit_watcher);
}
