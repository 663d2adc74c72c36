/* Issues rows, and follows their effects as the replayer's Python would. A row changes nothing
 * until all that it needs is known, so one that stops the run can be tried again. */
#include "issuer.h"

#define TRY(expression)                                                                                                \
    do {                                                                                                               \
        const Stop stop = expression;                                                                                  \
        if (stop)                                                                                                      \
            return stop;                                                                                               \
    } while (0)

/* One row's live arguments. */
typedef struct {
    Word arguments[MOST_ARGUMENTS], listed[MOST_LISTED], made, result;
    int32_t status;
    bool has_status;
    Object *subject, *queue;
    const Signature *signature;
} Live;

static Word place_of(const Issuer *s, Word id)
{
    Word place = (id * 0x9e3779b97f4a7c15 >> 40) % PLACES;
    while (s->places[place] && s->objects[s->places[place] - 1].id != id)
        place = (place + 1) % PLACES;
    return place;
}

static Object *add(Issuer *s, Word id)
{
    const Word place = place_of(s, id);
    s->objects[s->count] = (Object){.id = id, .place = place};
    s->places[place] = ++s->count;
    return &s->objects[s->count - 1];
}

static inline Stop find(Issuer *s, Word id, Object **object)
{
    const Word position = s->places[place_of(s, id)];
    if (position) {
        *object = &s->objects[position - 1];
        return (*object)->references > 0 || (*object)->flags & ALIVE ? DONE : DECLINED;
    }
    if (s->count == MOST_OBJECTS || !id)
        return DECLINED;
    add(s, id);
    return NEEDS_OBJECT;
}

static Word call(Function *function, const Word *a)
{
    return function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9]);
}

static int32_t call_own(const Template *template, const Object *queue, const Object *subject)
{
    const Word values[SOURCES] = {0, queue ? queue->handle : 0, subject->handle, (Word)&subject->handle, subject->size};
    Word arguments[MOST_ARGUMENTS];
    for (int i = 0; i < MOST_ARGUMENTS; i++)
        arguments[i] = template->arguments[i] + values[template->sources[i]];
    return call(template->function, arguments);
}

static Stop resolve(Issuer *s, const Row *row, Live *live)
{
    const Plan *plan = row->plan;
    Object *object;
    memcpy(live->arguments, row->arguments, sizeof live->arguments);
    live->has_status = false, live->subject = live->queue = NULL;
    for (int position = 0; position < plan->count; position++) {
        Word *argument = &live->arguments[position];
        switch (plan->kinds[position]) {
        case HANDLE:
            if (!*argument && position != plan->subject && position != plan->queue)
                break;
            TRY(find(s, *argument, &object));
            *argument = object->handle;
            live->subject = position == plan->subject ? object : live->subject;
            live->queue = position == plan->queue ? object : live->queue;
            break;
        case HANDLES:
            for (const Word *ids = (const Word *)*argument, *id = ids + 1; ids && id <= ids + *ids; id++) {
                TRY(find(s, *id, &object));
                live->listed[id - ids - 1] = object->handle;
            }
            *argument = *argument ? (Word)live->listed : 0;
            break;
        case ARGUMENT:
            if (row->named) {
                TRY(find(s, row->named, &object));
                *argument = (Word)&object->handle;
            }
            break;
        case NEW_HANDLE:
            *argument = *argument ? (Word)&live->made : 0;
            break;
        case STATUS:
            *argument = (Word)&live->status, live->has_status = true;
            break;
        case DATA:
            *argument = (Word)(plan->effect == READ ? s->found : row->data);
        }
    }
    return row->made && (s->count == MOST_OBJECTS || s->places[place_of(s, row->made)]) ? DECLINED : DONE;
}

static bool can_touch(const Object *memory, const Object *queue)
{
    return memory->flags & FRESH ? queue->flags & IN_ORDER : !memory->poisoned_on || memory->poisoned_on == queue->id;
}

static void touch(Issuer *s, Object *memory, const Object *queue)
{
    if (!(memory->flags & FRESH))
        return;
    memory->flags ^= FRESH | POISONED;
    /* If there is no room for this, the program's own command will say so. */
    if (!call_own(memory->size % 4 ? &s->poison_bytes : &s->poison_words, queue, memory))
        memory->poisoned_on = queue->id;
}

static Stop before_launch(Issuer *s, const Row *row, const Live *live)
{
    const Object *kernel = live->subject;
    Object *memory;
    for (int is_checked = 0; is_checked < 2; is_checked++)
        for (Word index = 0; index < kernel->signature->count; index++) {
            if (!kernel->settings[index].object)
                continue;
            TRY(find(s, kernel->settings[index].object, &memory));
            if (!can_touch(memory, live->queue))
                return DECLINED;
            if (!is_checked || !(memory->flags & IS_MEMORY))
                continue;
            touch(s, memory, live->queue);
            /* A kernel can cast `const` away, so unwritten bytes there may be its missing results. */
            if (kernel->signature->parameters[index] & CONSTANT &&
                (!(memory->flags & POISONED) || memory->flags & HAS_WRITER))
                continue;
            memory->flags = (memory->flags | HAS_WRITER) & ~COMPARED;
            memory->writer = row, memory->signature = kernel->signature, memory->writer_parameter = index;
        }
    return DONE;
}

static Stop before_transfer(Issuer *s, const Row *row, const Live *live)
{
    const Plan *plan = row->plan;
    Object *memory = live->subject;
    if (!(memory->flags & IS_MEMORY) || memory->flags & PYTHON_TRANSFERS || !can_touch(memory, live->queue) ||
        (plan->field && (!s->may_transfer || s->map)))
        return DECLINED;
    if (plan->field && !row->data)
        return NEEDS_DATA;
    if (plan->effect == WRITE && !row->arguments[plan->detail] && row->arguments[plan->size] == memory->size) {
        memory->flags = (memory->flags | OVERWRITTEN) & ~(FRESH | HAS_WRITER | COMPARED);
        memory->writer = NULL;
    }
    touch(s, memory, live->queue);
    return DONE;
}

/* Whether a word is a handle or a number may take Python to decide. */
static bool can_bind(const Row *row, const Object *kernel)
{
    const Word index = row->arguments[row->plan->detail];
    const void *value = (const void *)row->arguments[row->plan->count - 1];
    if (index >= kernel->signature->count)
        return false;
    if (row->named)
        return kernel->signature->parameters[index] & TAKES_HANDLES;
    return !value || row->arguments[row->plan->length] != sizeof(Word) ||
           kernel->signature->parameters[index] & TAKES_WORDS || !memcmp(value, &(Word){0}, sizeof(Word));
}

static bool is_mapped(const Issuer *s, const Object *memory)
{
    return s->map && s->map->arguments[s->map->plan->subject] == memory->id;
}

static Stop before(Issuer *s, const Row *row, Live *live)
{
    Object *subject = live->subject;
    switch ((Effect)row->plan->effect) {
    case INSTANTIATE:
        for (live->signature = subject->signature; live->signature && live->signature->name; live->signature++)
            if (!strcmp(live->signature->name, (const char *)row->arguments[row->plan->detail]))
                return live->signature->count <= MOST_SETTINGS - s->settings_used ? DONE : DECLINED;
        return DECLINED;
    case RETAIN:
        return subject->references > 0 ? DONE : DECLINED;
    case RELEASE:
        return subject->references > (subject->flags & PYTHON_RELEASES || is_mapped(s, subject)) ? DONE : DECLINED;
    case BIND:
        return subject->settings && can_bind(row, subject) ? DONE : DECLINED;
    case LAUNCH:
        return subject->settings ? before_launch(s, row, live) : DECLINED;
    case WRITE:
    case READ:
    case MAP_MEMORY:
        return before_transfer(s, row, live);
    case UNMAP_MEMORY:
        live->arguments[row->plan->detail] = (Word)s->compared;
        return is_mapped(s, subject) && s->map->result == row->arguments[row->plan->detail] ? DONE : DECLINED;
    case AWAIT:
        call_own(&s->wait, NULL, subject);
        return DONE;
    default:
        return DONE;
    }
}

static Stop compare(Issuer *s, const Row *row, Object *memory, const void *found)
{
    const Word size = row->arguments[row->plan->size];
    if (memcmp(s->compared = found, row->data, size))
        return DIFFERS;
    ++*s->checks, *s->bytes_checked += size;
    if (memory->flags & HAS_WRITER)
        ++*s->results, memory->flags |= COMPARED;
    return DONE;
}

static Stop after(Issuer *s, const Row *row, const Live *live)
{
    const Plan *plan = row->plan;
    Object *subject = live->subject, *made = row->made ? add(s, row->made) : NULL;
    if (made)
        made->handle = plan->made ? live->made : live->result, made->references = 1, made->maker = row;
    switch ((Effect)plan->effect) {
    case ALLOCATE:
        made->flags = IS_MEMORY | FRESH, made->size = row->arguments[plan->size];
        break;
    case INSTANTIATE:
        made->signature = live->signature;
        made->settings = memset(s->settings + s->settings_used, 0, made->signature->count * sizeof(Setting));
        s->settings_used += made->signature->count;
        break;
    case RETAIN:
    case RELEASE:
        subject->references += plan->effect == RETAIN ? 1 : -1;
        break;
    case BIND:
        subject->settings[row->arguments[plan->detail]] = (Setting){row->named, row};
        break;
    case LAUNCH:
        ++*s->launches;
        break;
    case READ:
        return compare(s, row, subject, s->found);
    case MAP_MEMORY:
        s->map = row;
        return compare(s, row, subject, (const void *)live->result);
    case UNMAP_MEMORY:
        s->map = NULL;
        break;
    case WATCH:
        /* The callback may use its event after the program has released it. */
        if (!(subject->flags & HELD))
            call_own(&s->hold, NULL, subject);
        subject->flags |= HELD | ALIVE, subject->callbacks++;
        break;
    default:
        break;
    }
    return DONE;
}

static Stop issue(Issuer *s, const Row *row)
{
    Live live;
    TRY(resolve(s, row, &live));
    if (row->plan->effect == NOTIFIED) {
        if (live.subject->callbacks > 0)
            live.subject->callbacks--, call_own(&s->wait, NULL, live.subject);
        return DONE;
    }
    *s->current_call = row->call;
    TRY(before(s, row, &live));
    ++*s->calls;
    live.result = call(row->plan->function, live.arguments);
    s->status = live.has_status ? live.status : (int32_t)live.result;
    return s->status ? FAILED : after(s, row, &live);
}

/* Goes on from `s->row`. */
EXPORTED int64_t offtrace_issue(Issuer *s, const Row *end)
{
    for (; s->row < end; s->row++)
        TRY(issue(s, s->row));
    return DONE;
}

/* Forgets all objects. Those that Python must take back are moved to the front; gives their count. */
EXPORTED int64_t offtrace_collect(Issuer *s)
{
    Object *kept = s->objects;
    for (const Object *object = s->objects; object < s->objects + s->count; object++) {
        s->places[object->place] = 0;
        if (!object->maker || object->references || object->flags & HELD)
            *kept++ = *object;
    }
    s->count = s->settings_used = 0;
    return kept - s->objects;
}
