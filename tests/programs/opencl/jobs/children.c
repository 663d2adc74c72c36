/* Starts children in the way that its argument names. Each process makes one call, which needs no
 * driver. With -DLAUNCHER, a program to link statically, which runs its arguments with no
 * environment. */
#define _GNU_SOURCE
#ifdef LAUNCHER
#include <unistd.h>

#ifdef WITH_RUNTIME
const char *runtime = "clGetPlatformIDs";
#endif

int main(int count, char **words) { return count > 1 && execve(words[1], words + 1, (char *[]){NULL}); }
#else
#include "support.h"
#include "../../rounds.h"
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

static void call(void) { EXPECT(clRetainContext(NULL) == CL_INVALID_CONTEXT); }

static void await_child(void)
{
    int status;
    EXPECT(wait(&status) > 0 && status == 0);
}

#define IN_CHILD(statement) \
    do {                    \
        if (!fork()) {      \
            statement;      \
            _exit(1);       \
        }                   \
        await_child();      \
    } while (0)

static void start_in_every_way(char *self)
{
    char *words[] = {self, "sees-its-environment", NULL}, *own[] = {"ONLY=this", NULL}, line[16];
    pid_t child;
    IN_CHILD(execle(self, self, words[1], NULL, own));
    IN_CHILD(fexecve(open(self, O_RDONLY), words, own));
    IN_CHILD(environ = own; execvp(self, words));
    EXPECT(posix_spawn(&child, self, NULL, NULL, words, own) == 0);
    await_child();
    EXPECT(clearenv() == 0 && setenv("SELF", self, 1) == 0);
    EXPECT(system("\"$SELF\" 'calls'; exit 7") == 7 << 8);
    FILE *output = popen("\"$SELF\" calls && echo \"it's $0\"", "r");
    EXPECT(fgets(line, sizeof line, output) && strcmp(line, "it's sh\n") == 0 && pclose(output) == 0);
}

int main(int count, char **words)
{
    EXPECT(count > 1);
    const char *mode = words[1];
    call();
    if (strcmp(mode, "every-way") == 0)
        start_in_every_way(words[0]);
    if (strcmp(mode, "sees-its-environment") == 0)
        EXPECT(strcmp(environ[0], "ONLY=this") == 0 && !environ[1]);
    if (strcmp(mode, "runs") == 0)
        IN_CHILD(execv(words[2], words + 2));
    if (strcmp(mode, "waits") == 0)
        while (next_round())
            continue;
    if (strcmp(mode, "runs-in-a-round") == 0 && next_round())
        IN_CHILD(execl(words[0], words[0], "waits", NULL));
    if (strcmp(mode, "daemon") == 0 && !fork() && setsid() > 0) {
        while (next_round())
            continue;
        call();
    }
    if (strcmp(mode, "leaves-a-child") == 0 && !fork()) {
        usleep(100000);
        call();
    }
    if (strcmp(mode, "allocates") == 0) {
        void *volatile memory = malloc(1800 << 20);
        EXPECT(memory);
        call();
    }
    return 0;
}
#endif
