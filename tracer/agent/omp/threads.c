/* On the host plugin, a kernel runs in the thread that launches it, and starts libomp's threads. */
#include "rules.h"
#include "process_state.h"

typedef int Getter(void);

static struct {
    Getter *threads, *teams, *team_threads, *dynamic, *most_levels, *level, *cpus;
    void (*schedule)(int *kind, int *chunk);
    size_t (*stack_size)(void);
} libomp;

static void find_getters(void)
{
    libomp.threads = runtime_symbol("omp_get_max_threads");
    libomp.teams = runtime_symbol("omp_get_max_teams");
    libomp.team_threads = runtime_symbol("omp_get_teams_thread_limit");
    libomp.dynamic = runtime_symbol("omp_get_dynamic");
    libomp.most_levels = runtime_symbol("omp_get_max_active_levels");
    libomp.level = runtime_symbol("omp_get_active_level");
    libomp.cpus = runtime_symbol("omp_get_num_procs");
    libomp.schedule = runtime_symbol("omp_get_schedule");
    STORE(libomp.stack_size, runtime_symbol("kmp_get_stacksize_s"));
}

void note_thread_state(Thread *t, int device)
{
    static uint64_t described_in;
    if (!is_host_plugin(device))
        return;
    if (!LOAD(libomp.stack_size))
        find_getters();
    if (!libomp.stack_size)
        return;
    if (is_first_time(t, &described_in))
        put_process_fact(t, libomp.stack_size(), libomp.cpus());
    int schedule, chunk, levels_left = libomp.most_levels() - libomp.level();
    libomp.schedule(&schedule, &chunk);
    const int controls[] = {libomp.threads(), libomp.teams(), libomp.team_threads(), libomp.dynamic(),
                            levels_left > 0 ? levels_left : 0, schedule, chunk};
    begin_note(t, "thread", 3);
    key_uint(t, "float_mode", read_float_mode());
    key_uint(t, "stack", own_stack_size());
    put_text(t, "controls");
    put_array(t, sizeof controls / sizeof *controls);
    for (size_t i = 0; i < sizeof controls / sizeof *controls; i++)
        put_int(t, controls[i]);
}
