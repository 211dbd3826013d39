#include "daemon/host/dirlock.h"

#include "daemon/util/log.h"
#include "proto/location.h"
#include "proto/message.h"
#include "proto/stream.h"
#include "proto/util/clock.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* For a daemon that has stopped listening and is still saving. */
#define LOCK_WAIT_MS 4000

/* Returns once that daemon is gone, has refused, or has been silent for too long. */
static void ask_to_stop(const char *path)
{
	SCOPED(stream) stream = { .fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0) };
	SCOPED(buf) command = { 0 };
	struct field reply = { 0 };

	size_t frame = field_open(&command, MSG_COMMAND);
	field_put_text(&command, TAG_NAME, "stop");
	field_close(&command, frame);
	if (stream.fd < 0 || stream_set_timeout(&stream, LOCK_WAIT_MS) < 0 ||
	    location_connect(stream.fd, path) < 0 || stream_send_hello(&stream) < 0)
		return;
	log_info("asking the daemon at %s to make way", path);
	for (int r = stream_send(&stream, &command); r == 0 && reply.tag != MSG_FAILURE;)
		r = stream_receive(&stream, &reply);
}

/*
 * Clients are already waiting on a socket that was passed in, so its daemon displaces one that
 * listens in the directory, as one started on demand does. A link there may lead to our own socket.
 */
static bool holder_stays(const char *dir, const char *passed_path)
{
	char path[PATH_MAX];
	struct stat theirs, ours;

	if (path_join(path, dir, SOCKET_NAME) < 0)
		return false;
	if (!passed_path[0])
		return location_listening(path);
	if (lstat(path, &theirs) == 0 && S_ISSOCK(theirs.st_mode) &&
	    stat(passed_path, &ours) == 0 &&
	    (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino))
		ask_to_stop(path);
	return false;
}

/* The lock is on the directory itself, which no tidying of its files can take away. */
int dirlock_take(int *fd, const char *dir, const char *passed_path, struct why *why)
{
	uint64_t deadline = monotonic_us() + UINT64_C(1000) * LOCK_WAIT_MS;

	*fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (*fd < 0)
		return why_set(why, -errno, "cannot open %s: %s", dir, strerror(errno));
	while (flock(*fd, LOCK_EX | LOCK_NB) < 0) {
		if (errno != EWOULDBLOCK)
			return why_set(why, -errno, "cannot lock %s: %s", dir, strerror(errno));
		if (monotonic_us() > deadline || holder_stays(dir, passed_path))
			return why_set(why, -EBUSY, "another daemon is using %s", dir);
		usleep(10000);
	}
	return 0;
}

bool dirlock_is_shared(int fd)
{
	struct stat st;

	return (fstat(fd, &st) == 0 && (st.st_mode & S_IWGRP)) ||
	       (fstatat(fd, "store.db", &st, 0) == 0 && (st.st_mode & (S_IWGRP | S_IWOTH)));
}
