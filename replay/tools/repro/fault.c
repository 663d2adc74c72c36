#define _GNU_SOURCE
#include "fault.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { INCOMPLETE = 3, NOT_FOUND = 127 };

static const unsigned char FILLINGS[] = {0x5B, 0x5B, 0xFF, 0, 0xCB};

unsigned char filling;
static int this_run;
static FILE *first_results;

static unsigned number_in(const char *variable, unsigned usual)
{
    char *text = getenv(variable), *end;
    if (!text || !*text)
        return usual;
    long number = strtol(text, &end, 10);
    if (*end || number < 1 || number > INT32_MAX)
        fail("%s must be a whole number above 0", variable);
    return number;
}

void watch_for(const char *fault, int runs)
{
    runs = number_in("RUNS", runs);
    if (!(first_results = tmpfile()))
        fail("cannot make a temporary file");
    for (; this_run < runs; this_run++) {
        int status;
        filling = FILLINGS[this_run % sizeof FILLINGS];
        pid_t child = fork();
        if (!child) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            return;
        }
        if (child < 0 || waitpid(child, &status, 0) < 0)
            fail("cannot start a process");
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
            fail("it hangs; TIMEOUT gives it more seconds");
        if (WIFSIGNALED(status))
            fail("it crashed (signal %d, %s)", WTERMSIG(status), strsignal(WTERMSIG(status)));
        if (status)
            _exit(WEXITSTATUS(status)); /* it has said why */
    }
    printf("PASS: the fault (%s) did not show in %d run%s\n", fault, runs, runs > 1 ? "s" : "");
    _exit(0);
}

int end_of_run(const char *caveat)
{
    return caveat || differing_results() ? verdict(caveat) : 0;
}

void limit_time(unsigned seconds)
{
    alarm(number_in("TIMEOUT", seconds));
}

void expect_finite(const char *what, const char *found, Shape shape, size_t width, uint64_t exponent)
{
    size_t size = shape.width * shape.rows * shape.slices, count = 0, first = 0;
    uint64_t first_bits = 0, fraction = (exponent & -exponent) - 1;
    char *bytes = compared_bytes(found, room(size, 0), shape);
    for (size_t at = 0; at + width <= size; at += width) {
        uint64_t bits = 0;
        memcpy(&bits, bytes + at, width);
        if ((bits & exponent) == exponent && !count++)
            first = at / width, first_bits = bits;
    }
    if (count)
        fail("%s: element %zu is %s, and should be finite; %zu of %zu are not", what, first,
             first_bits & fraction ? "NaN" : "infinite", count, size / width);
    free(bytes);
}

void expect_as_before(const char *what, const char *found, Shape shape, const char *suspect,
                      int may_be_unwritten)
{
    static off_t offset;
    ssize_t size = shape.width * shape.rows * shape.slices;
    unsigned char *now = (void *)compared_bytes(found, NULL, shape), *first = (void *)room(size, 0);
    if ((!this_run && pwrite(fileno(first_results), now, size, offset) != size) ||
        pread(fileno(first_results), first, size, offset) != size)
        fail("no room for a result in a temporary file");
    offset += size;
    for (ssize_t at = 0; at < size; at++) {
        if (now[at] == first[at] || (may_be_unwritten && now[at] == filling && first[at] == *FILLINGS))
            continue;
        if (filling != *FILLINGS)
            fail("%s: byte %zd depends on %s", what, at, suspect);
        printf("INCOMPLETE: %s changes from run to run, which hides what it depends on\n", what);
        _exit(INCOMPLETE);
    }
    free(now);
}

void watch_under_sanitize(const char *fault, const char *rule)
{
    if (getenv("UNDER_SANITIZE"))
        return;
    FILE *output = popen("UNDER_SANITIZE=1 ${OFFTRACE:-offtrace} sanitize -o repro.offtrace "
                         "-- ./repro 2>&1", "r");
    char *line = NULL;
    size_t room = 0, length = strlen(rule);
    int is_found = 0, is_unchecked = 0, has_verdict = 0;
    while (output && getline(&line, &room, output) > 0) {
        char *colon = strstr(line, ": "), *rest = colon ? colon + 2 : line;
        fputs(line, stdout);
        if (!strncmp(line, "error: ", 7) || !strncmp(line, "warning: ", 9))
            is_found |= !strncmp(rest, rule, length);
        else if (!strncmp(line, "not checked: ", 13))
            is_unchecked |= strstr(rest, rule) || !strncmp(rest, "every rule", 10);
        else
            has_verdict |= !strncmp(line, "clean: ", 7) || !strncmp(line, "faulty: ", 8) ||
                           !strncmp(line, "incomplete: ", 12);
    }
    int status = output ? WEXITSTATUS(pclose(output)) : NOT_FOUND;
    if (is_found)
        fail("the fault (%s) is still there", fault);
    if (status == 1)
        fail("the fault (%s) is gone, but there is another", fault);
    if (status == NOT_FOUND)
        printf("INCOMPLETE: this check needs offtrace; install it, or name it in OFFTRACE\n");
    else if (is_unchecked || !has_verdict)
        printf("INCOMPLETE: sanitize could not check for %s\n", rule);
    else
        printf("PASS: the fault (%s) is gone\n", fault);
    _exit(is_unchecked || !has_verdict ? INCOMPLETE : 0);
}
