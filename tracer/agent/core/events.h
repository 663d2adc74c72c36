/* What the core needs of an API's events, to follow commands in flight and to time them.
 * An event is whatever the API's rules choose, and each function may call the driver. */
#pragma once

/* A status is above this while the command has yet to end, and below it if the command failed. */
enum { EVENT_COMPLETE = 0 };

/* In nanoseconds, on the device's clock. Zero stands for a time that is not known. */
typedef struct {
    int64_t queued, start, end;
} DeviceTimes;

typedef void EventCallback(void *event, int32_t status, void *data);

typedef struct {
    int32_t (*status)(void *event);
    void (*release)(void *event);
    /* Has the driver call back when the command has ended. False if it will not. */
    bool (*on_end)(void *event, EventCallback *callback, void *data);
    /* For pending.h: such a callback, which calls `settle`. */
    EventCallback *settling_callback;
    /* For timing.h: of a complete command. `queued` is wanted of only a few. */
    DeviceTimes (*times)(void *event, bool with_queued);
} EventApi;
