/* Keeps other threads' commands away while device memory is read.
 *
 * A command that is in the trace but has not reached the driver, or the reverse, would make the
 * bytes disagree with the trace. So commands are counted from before it is known whether they are
 * recorded until they return, and they begin only while nobody holds the lock.
 */
#include "rules.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uint32_t issuing; /* not counting those that hold the lock or wait for it */

static __thread struct {
    bool in_command, is_issuing;
    unsigned locks;
} self __attribute__((tls_model("initial-exec")));

static void become_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    issuing = 0;
}

__attribute__((constructor)) static void follow_forks(void) { pthread_atfork(NULL, NULL, become_child); }

void cuda_lock(void)
{
    if (self.locks++)
        return;
    __atomic_sub_fetch(&issuing, self.is_issuing, __ATOMIC_RELEASE);
    pthread_mutex_lock(&lock);
}

void cuda_unlock(void)
{
    if (--self.locks)
        return;
    __atomic_add_fetch(&issuing, self.is_issuing, __ATOMIC_RELAXED);
    pthread_mutex_unlock(&lock);
}

bool cuda_others_are_issuing(void) { return LOAD(issuing); }

bool cuda_enter_command(void)
{
    if (self.in_command || self.locks)
        return false;
    self.in_command = true;
    if (counts_launches() || unlikely(session->keep_outputs)) {
        cuda_lock();
        self.is_issuing = true;
        cuda_unlock();
    }
    return true;
}

void cuda_leave_command(const bool *is_outermost)
{
    if (!*is_outermost)
        return;
    if (self.locks)
        pthread_mutex_unlock(&lock);
    else if (self.is_issuing)
        __atomic_sub_fetch(&issuing, 1, __ATOMIC_RELEASE);
    memset(&self, 0, sizeof self);
}
