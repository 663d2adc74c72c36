/* Data attached to PoCL's objects, in a list: tests make only a few. */
#include "driver.h"
#include <pthread.h>

typedef struct Note {
    struct Note *next;
    NoteKind kind;
    const void *handle;
    void *data;
} Note;

static Note *notes;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static Note **link_to(const void *handle)
{
    Note **link = &notes;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    return link;
}

void *add_note(NoteKind kind, const void *handle, size_t size)
{
    Note *note = malloc(sizeof *note);
    void *data = calloc(1, size);
    if (!note || !data)
        abort();
    drop_note(handle); /* left by an earlier object at this address */
    pthread_mutex_lock(&lock);
    *note = (Note){notes, kind, handle, data};
    notes = note;
    pthread_mutex_unlock(&lock);
    return data;
}

void *find_note(NoteKind kind, const void *handle)
{
    pthread_mutex_lock(&lock);
    Note *note = *link_to(handle);
    void *data = note && note->kind == kind ? note->data : NULL;
    pthread_mutex_unlock(&lock);
    return data;
}

void drop_note(const void *handle)
{
    pthread_mutex_lock(&lock);
    Note **link = link_to(handle), *note = *link;
    if (note) {
        *link = note->next;
        free(note->data);
        free(note);
    }
    pthread_mutex_unlock(&lock);
}

static void on_memory_gone(cl_mem memory, void *unused)
{
    (void)unused;
    drop_note(memory);
}

void drop_note_with(cl_mem memory)
{
    pocl.clSetMemObjectDestructorCallback(memory, on_memory_gone, NULL);
}
