/* Four threads in hot calls, and a main thread in the places where it is worst to interrupt: in
 * the allocator, with live vector registers, under a timer, and in a call that fails if stopped.
 * It prints "round" once they all run, and ends with its input. */
#include "support.h"
#include "../../rounds.h"
#include <signal.h>
#include <sys/epoll.h>
#include <sys/time.h>

enum { THREADS = 4 };

static Device shared;
static cl_program program;
static sem_t started;
static _Atomic int ending;

static void *call_hotly(void *unused)
{
    Device dev = with_new_queue(&shared, 0);
    cl_kernel kernel = CREATE(clCreateKernel, program, "step_all");
    Block block = random_block();
    cl_mem buffer = block_buffer(&dev, block);
    for (int round = 0; !ending; round++) {
        for (int i = 0; i < 500; i++) {
            SET_ARG(kernel, 0, buffer);
            CHECK(clRetainMemObject(buffer));
            CHECK(clReleaseMemObject(buffer));
        }
        step_buffer(&dev, kernel, buffer);
        expect_buffer(&dev, buffer, block = stepped(block));
        if (!round)
            sem_post(&started);
    }
    return unused;
}

static void *await_end(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int watch = epoll_create1(0);
    EXPECT(epoll_ctl(watch, EPOLL_CTL_ADD, 0, &event) == 0);
    EXPECT(epoll_wait(watch, &event, 1, -1) == 1);
    ending = 1;
    return unused;
}

static void on_timer(int number) { (void)number; }

static void keep_busy(void)
{
    typedef double Four __attribute__((vector_size(32)));
    static volatile double one = 1;
    Four sum = {0, 1, 2, 3}, step = {one, one, one, one};
    for (int i = 0; i < 20000; i++)
        sum += step;
    EXPECT(sum[0] == 20000 && sum[1] == 20001 && sum[2] == 20002 && sum[3] == 20003);
    for (int i = 0; i < 500; i++) {
        void *volatile memory = malloc(5000 + i);
        free(memory);
    }
}

int main(void)
{
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &timer, NULL);
    shared = open_device();
    program = build_source(&shared, STEP_SOURCE, NULL);
    check_step_program(&shared, program);
    pthread_t threads[THREADS + 1] = {start_thread(await_end, NULL)};
    for (int i = 1; i <= THREADS; i++) {
        threads[i] = start_thread(call_hotly, NULL);
        await_post(&started);
    }
    signal(SIGALRM, on_timer);
    pthread_sigmask(SIG_UNBLOCK, &timer, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    puts("round");
    fflush(stdout);
    while (!ending)
        keep_busy();
    for (int i = 0; i <= THREADS; i++)
        join_thread(threads[i]);
    return 0;
}
