/* A segment is a stretch of a process's calls that replays on its own, since a snapshot gives it
 * all older state. An ordinary recording is one segment, and one with `--last` is a series.
 *
 * State that says "the trace has this already" must be keyed by the segment.
 */
#pragma once

/* Counts from 1 in each process, through all its sessions. */
extern uint64_t this_segment;

/* No segment ends between these two, as a snapshot would disturb the program there. */
void hold_segment(void);
void release_segment(void);
