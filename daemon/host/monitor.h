/* What the daemon keeps an eye on in the file system. Looking may block, so the loop never does. */
#ifndef CUBIND_DAEMON_HOST_MONITOR_H
#define CUBIND_DAEMON_HOST_MONITOR_H

#include "daemon/util/detached.h"
#include "daemon/host/upgrade.h"

#include <sys/stat.h>

struct scan {
	struct detached call;
	char dir[PATH_MAX];
	struct stat dir_held;
	char socket[PATH_MAX];
	struct upgrade upgrade;
	bool on_demand; /* no other daemon minds its parent */
	bool thorough; /* it also looks at the programs and the parent */

	/* What it found. */
	bool dir_is_gone;
	ino_t socket_inode; /* or 0 */
	uint64_t programs_mark;
	bool is_awaited; /* by a parent that has adopted the daemon, and waits for nothing else */
};

/* Takes over the scan, which comes from malloc; detached_wait says when it is done. */
void scan_start(struct scan *scan);

#endif
