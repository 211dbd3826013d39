#include "daemon/host/upgrade.h"

#include "daemon/util/digest.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <uv.h>

/* Above those that a worker is given, which are put in place before it is executed. */
#define LOWEST_HELD_FD 10

/* 0 if either is missing. Inode numbers would not do: an overlay's can change by themselves. */
static uint64_t mark_of(const char *daemon_path, const char *worker_path)
{
	struct stat daemon, worker;

	if (stat(daemon_path, &daemon) < 0 || stat(worker_path, &worker) < 0)
		return 0;
	const int64_t facts[] = { daemon.st_size, daemon.st_mtim.tv_sec, daemon.st_mtim.tv_nsec,
				  worker.st_size, worker.st_mtim.tv_sec, worker.st_mtim.tv_nsec };
	return short_digest_of(span_of(facts, sizeof(facts)), span_of(NULL, 0));
}

int upgrade_hold(struct upgrade *upgrade, const char *worker_path, struct why *why)
{
	size_t size = sizeof(upgrade->daemon_path);
	int r = uv_exepath(upgrade->daemon_path, &size);

	if (r < 0)
		return why_set(why, r, "cannot find the daemon's program: %s", uv_strerror(r));
	SCOPED_FD fd = open(worker_path, O_PATH | O_CLOEXEC);
	if (fd < 0 || (upgrade->worker_fd = fcntl(fd, F_DUPFD_CLOEXEC, LOWEST_HELD_FD)) < 0)
		return why_set(why, -errno, "cannot open %s: %s", worker_path, strerror(errno));
	snprintf(upgrade->worker, sizeof(upgrade->worker), "/proc/self/fd/%d", upgrade->worker_fd);
	snprintf(upgrade->worker_path, sizeof(upgrade->worker_path), "%s", worker_path);
	upgrade->running_mark = upgrade->seen_mark = mark_of("/proc/self/exe", upgrade->worker);
	return 0;
}

uint64_t upgrade_mark(const struct upgrade *upgrade)
{
	return mark_of(upgrade->daemon_path, upgrade->worker_path);
}

bool upgrade_is_installed(struct upgrade *upgrade, uint64_t mark)
{
	uint64_t before = upgrade->seen_mark;

	upgrade->seen_mark = mark;
	return before && mark == before && before != upgrade->running_mark;
}
