#include "daemon/host/monitor.h"

#include "proto/orphan.h"
#include "proto/util/bytes.h"

#include <errno.h>

static void look(struct detached *call)
{
	struct scan *scan = CONTAINER_OF(call, struct scan, call);
	struct stat st;

	scan->dir_is_gone = stat(scan->dir, &st) < 0 ? errno == ENOENT || errno == ENOTDIR
						     : st.st_dev != scan->dir_held.st_dev ||
							       st.st_ino != scan->dir_held.st_ino;
	scan->socket_inode = lstat(scan->socket, &st) == 0 ? st.st_ino : 0;
	if (!scan->thorough)
		return;
	scan->programs_mark = upgrade_mark(&scan->upgrade);
	scan->is_awaited = scan->on_demand && orphan_is_awaited();
}

void scan_start(struct scan *scan)
{
	detached_start(&scan->call, look);
}
