/* Keeps a process's other threads out of traced calls for a moment, where segments meet. */
#pragma once

typedef enum {
    READING = 1, /* the driver is waited for, so its callbacks go on */
    RENUMBERING,
} Pause;

/* How many of the driver's callbacks this thread is in. */
extern __thread unsigned callback_depth __attribute__((tls_model("initial-exec")));

/* False if another thread stays in its call for too long. Then nothing is paused. */
bool pause_threads(Thread *t, Pause why);
void resume_threads(void);
/* Marks the thread as being in a call, once no pause is on. */
void become_busy(Thread *t);
