/* Goes through a service's manifest: it fetches every entry, and then compiles what is stale. */
#ifndef CUBIND_CLIENT_AHEAD_WORK_H
#define CUBIND_CLIENT_AHEAD_WORK_H

/* For this process's run. */
void work_run(void);

#endif
