#include "daemon/net/containers.h"

#include "daemon/util/log.h"
#include "proto/util/io.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

/* The kernel gives the host's namespace this inode. */
#define INITIAL_PID_NAMESPACE 0xEFFFFFFCU
/* NS_GET_PID_IN_PIDNS, from Linux 6.11. */
#define PID_IN_NAMESPACE _IOR(0xb7, 0x8, int)

/* Returns 0 for anything else. The link to a file begins with a slash, so none can pass for one. */
static uint64_t pid_namespace_at(const char *link)
{
	static const char prefix[] = "pid:[";
	char text[64] = "";

	return readlink(link, text, sizeof(text) - 1) > 0 && text_starts_with(text, prefix)
		       ? strtoull(text + sizeof(prefix) - 1, NULL, 10)
		       : 0;
}

/* A node that is itself a container shows only in that the daemon has a pid there. */
static bool holds_daemon(int fd, uint64_t inode)
{
	return inode == INITIAL_PID_NAMESPACE || inode == pid_namespace_at("/proc/self/ns/pid") ||
	       ioctl(fd, PID_IN_NAMESPACE, getpid()) > 0;
}

/* When the set is full, the idle container that was seen longest ago is forgotten. */
static struct container *free_place(struct containers *containers)
{
	struct container *oldest = NULL;

	if (containers->count < CONTAINERS_MAX)
		return &containers->at[containers->count++];
	for (struct container *each = containers->at; each < containers->at + CONTAINERS_MAX;
	     each++)
		if (!each->user->connections && (!oldest || each->seen < oldest->seen))
			oldest = each;
	if (oldest) {
		close(oldest->namespace_fd);
		user_forget(oldest->user, &oldest->user->stamps);
		user_forget(oldest->user, &oldest->user->supplied);
	}
	return oldest;
}

/* Its id is random, as the store outlives both the container and its inode. */
static struct user *add(struct containers *containers, struct table *users,
			const struct user *local, int fd, uint64_t inode)
{
	struct principal stranger = { .uid = local->principal.uid };
	int kept = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	uint64_t random;

	struct container *place =
		kept >= 0 && getrandom(&random, sizeof(random), 0) == sizeof(random)
			? free_place(containers)
			: NULL;
	if (!place) {
		io_close(&kept);
		return NULL;
	}
	stranger.id = (principal_id)(random >> 2) | PRINCIPAL_IN_CONTAINER;
	*place = (struct container){ kept, inode, ++containers->clock,
				     user_get(users, stranger, local->memory_limit) };
	log_info("uid %u has connected from another container (pid:[%" PRIu64 "]); what its own "
		 "programs compile, such as nvcc and Triton, is served to it alone",
		 stranger.uid, inode);
	return place->user;
}

struct user *containers_identify(struct containers *containers, struct table *users,
				 struct user *local, int fd)
{
	char link[32];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	uint64_t inode = pid_namespace_at(link);
	if (!inode)
		return NULL;
	if (holds_daemon(fd, inode))
		return local;
	for (size_t i = 0; i < containers->count; i++) {
		struct container *each = &containers->at[i];
		if (each->inode == inode && each->user->principal.uid == local->principal.uid) {
			each->seen = ++containers->clock;
			return each->user;
		}
	}
	return add(containers, users, local, fd, inode);
}

void containers_deinit(struct containers *containers)
{
	while (containers->count)
		close(containers->at[--containers->count].namespace_fd);
}
