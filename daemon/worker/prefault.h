/*
 * A fork starts with none of its parent's code mapped and all of its data shared, and would spend
 * a third of a small compile on page faults. A spare worker takes those faults while it waits.
 */
#ifndef CUBIND_DAEMON_WORKER_PREFAULT_H
#define CUBIND_DAEMON_WORKER_PREFAULT_H

/* In the fork server, once it is warm: notes the pages that it has used. Needs /proc. */
void prefault_note(void);

/* In a fork: maps them all. Does nothing before Linux 5.14. */
void prefault_pages(void);

#endif
