/* `--sanitize`: notices when the host changes memory that a `nowait` directive has copied.
 *
 * A range is looked at whenever the program may learn that the directive's task is complete.
 * Whether it had learnt that before is for the analysis to say.
 */
#include "rules.h"

enum { MOST_WATCHES = 256 };

typedef struct {
    TargetTask task;
    Range range;
    uint64_t hash;
} Watch;

static Watch watches[MOST_WATCHES];
static size_t count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool can_read(Thread *t, Range range)
{
    memset(t->known_pages, 0, sizeof t->known_pages); /* the host may have freed it */
    return readable(t, (void *)range.start, range.size);
}

/* Flang sends an array's descriptor from a temporary, as a member with `always`. */
static bool is_programs_data(const Map *map)
{
    const uint64_t own = OMP_TGT_MAPTYPE_PRIVATE | OMP_TGT_MAPTYPE_NON_CONTIG;
    bool is_descriptor = is_member(map) && map->type & OMP_TGT_MAPTYPE_ALWAYS
                         && !(map->type & OMP_TGT_MAPTYPE_PTR_AND_OBJ);
    return map->effects & (EFFECT_SENT | EFFECT_RECEIVED) && !(map->type & own) && !is_descriptor;
}

/* Not while another thread's directive is under way, which may copy back to the same bytes. */
void watch_copied_ranges(Thread *t, const Construct *c)
{
    TargetTask task = current_target_task();
    if (!task.number)
        return;
    pthread_mutex_lock(&lock);
    for (const Map *map = c->maps; map < c->maps + c->map_count; map++) {
        Range range = range_of(map->begin, map->size);
        if (!is_programs_data(map) || count == MOST_WATCHES || !sole_work() || !can_read(t, range))
            continue;
        watches[count++] = (Watch){task, range, hash_bytes(map->begin, range.size)};
        begin_note(t, "host watch", 1);
        key_uint(t, "address", range.start);
    }
    pthread_mutex_unlock(&lock);
}

static bool reports_change(Thread *t, const Watch *w)
{
    bool is_freed = !can_read(t, w->range);
    if (!is_freed && hash_bytes((void *)w->range.start, w->range.size) == w->hash)
        return false;
    begin_note(t, "host change", 3);
    key_uint(t, "task", w->task.number);
    key_uint(t, "address", w->range.start);
    put_text(t, "freed");
    put_bool(t, is_freed);
    return true;
}

void check_watched_ranges(Thread *t)
{
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;)
        if (reports_change(t, &watches[i]))
            watches[i] = watches[--count];
    pthread_mutex_unlock(&lock);
}

void release_watched_ranges(Thread *t, Range range)
{
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;) {
        if (ranges_overlap(watches[i].range, range)) {
            reports_change(t, &watches[i]);
            watches[i] = watches[--count];
        }
    }
    pthread_mutex_unlock(&lock);
}

void forget_watched_ranges(uint64_t team, uint64_t parent)
{
    pthread_mutex_lock(&lock);
    for (size_t i = count; i-- > 0;)
        if (watches[i].task.team == team && (!parent || watches[i].task.parent == parent))
            watches[i] = watches[--count];
    pthread_mutex_unlock(&lock);
}
