/*
 * posix_spawn runs `cubind --on-demand`, which forks, and whose first process exits once the
 * socket is listening. So a large caller is never copied, and is left with no child to reap.
 */
#include "client/rpc/spawn.h"

#include "client/util/process.h"
#include "client/util/run.h"
#include "proto/location.h"
#include "proto/util/clock.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#define AHEAD_START_US 1000000

/* Gives the name itself, for a search of PATH, if it is not installed beside this code. */
static const char *find_program(const char *name, char path[PATH_MAX])
{
	static const char *const near[] = { "../bin", ".", "../../bin" };
	const char *home = process_home();

	for (size_t i = 0; home && i < COUNT_OF(near); i++) {
		char file[PATH_MAX];
		/* With "/." after it, only a directory is found: lib/cubind is one. */
		if (snprintf(path, PATH_MAX, "%s/%s/%s", home, near[i], name) < PATH_MAX &&
		    access(path, X_OK) == 0 && path_join(file, path, ".") == 0 &&
		    access(file, F_OK) < 0)
			return path;
	}
	return name;
}

/* The caller's environment, less what would load its hooks into the daemon. */
static char **daemon_environment(void)
{
	size_t count = 0, kept = 0;

	while (environ && environ[count])
		count++;
	char **copy = calloc(count + 1, sizeof(*copy));
	for (size_t i = 0; copy && i < count; i++)
		if (!text_starts_with(environ[i], "LD_PRELOAD=") &&
		    !text_starts_with(environ[i], "LD_AUDIT="))
			copy[kept++] = environ[i];
	return copy;
}

static int start_process(const char *const *argv, int error_fd, pid_t *pid)
{
	char **environment = daemon_environment();
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none;

	if (!environment)
		return -ENOMEM;
	sigemptyset(&none);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	posix_spawn_file_actions_init(&actions);
	int error = posix_spawn_file_actions_adddup2(&actions, error_fd, STDERR_FILENO);
	if (error == 0)
		error = posix_spawnp(pid, argv[0], &actions, &attributes, (char *const *)argv,
				     environment);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	free(environment);
	return -error;
}

/* The process is polled as well as the pipe, which a fork of the caller's could hold open. */
static int await_process(pid_t pid, int error_fd, uint64_t deadline, struct buf *said)
{
	struct pollfd readable = { .fd = error_fd, .events = POLLIN };
	int ended = 0, status = 0;

	while (waitpid(pid, &status, WNOHANG) == 0) {
		if (monotonic_us() > deadline) {
			kill(pid, SIGKILL);
			while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
				;
			buf_append_text(said, "it did not start in time");
			return -1;
		}
		if (ended)
			usleep(200);
		else if (poll(&readable, 1, 20) > 0)
			ended = buf_read_fd(said, error_fd, 4096) != -EAGAIN;
	}
	buf_read_fd(said, error_fd, 4096);
	return status;
}

/* Returns 0 with its wait status, or -errno. */
static int run_process(const char *const *argv, uint64_t deadline, struct buf *said, int *status)
{
	int ends[2];
	pid_t pid;

	if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
		return -errno;
	int r = start_process(argv, ends[1], &pid);
	close(ends[1]);
	if (r == 0)
		*status = await_process(pid, ends[0], deadline, said);
	close(ends[0]);
	return r;
}

/* With no `socket_path`, the daemon only checks its settings. */
static int run_daemon(const char *socket_path, const char *given, uint64_t deadline,
		      struct why *why)
{
	char path[PATH_MAX];
	const char *named = process_path_variable("CUBIND_DAEMON", path);
	const char *program = named ? named : find_program("cubind", path);
	const char *argv[] = { program, socket_path ? "--on-demand" : "--check",
			       given ? "--dir" : NULL, given, NULL };
	SCOPED(buf) said = { 0 };
	int status = 0, r = run_process(argv, deadline, &said, &status);

	while (said.len && said.data[said.len - 1] == '\n')
		said.len--;
	if (r < 0)
		why_set(why, r, "cannot run %s: %s", program, strerror(-r));
	else if (socket_path ? !location_listening(socket_path) : status != 0)
		r = why_set(why, -ECONNREFUSED, "the daemon did not start: %s",
			    said.len && buf_text(&said) ? buf_text(&said) : "it gave no reason");
	return r;
}

int spawn_daemon(const char *dir, const char *given, int timeout_ms, struct why *why)
{
	uint64_t deadline = monotonic_us() + (uint64_t)timeout_ms * 1000;
	char socket_path[PATH_MAX], lock_path[PATH_MAX];
	int r = 0;

	if (path_join(socket_path, dir, SOCKET_NAME) < 0 ||
	    path_join(lock_path, dir, "start.lock") < 0)
		return why_set(why, -ENAMETOOLONG, "the path %s is too long", dir);

	/* This lock only spares the machine a stampede; the daemon's own keeps it single. */
	int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	while (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK &&
	       monotonic_us() + (uint64_t)timeout_ms * 500 < deadline &&
	       !location_listening(socket_path))
		usleep(5000);
	if (!location_listening(socket_path))
		r = run_daemon(socket_path, given, deadline, why);
	if (lock >= 0) {
		/* Closing would not release it if another thread has forked meanwhile. */
		flock(lock, LOCK_UN);
		close(lock);
	}
	return r;
}

int spawn_check(const char *given, int timeout_ms, struct why *why)
{
	return run_daemon(NULL, given, monotonic_us() + (uint64_t)timeout_ms * 1000, why);
}

void spawn_ahead(void)
{
	char path[PATH_MAX], pid[16];
	const char *argv[] = { find_program("cubinctl", path), AHEAD_COMMAND, pid, run_text(),
			       NULL };
	SCOPED(buf) said = { 0 };
	int status;

	snprintf(pid, sizeof(pid), "%d", getpid());
	run_process(argv, monotonic_us() + AHEAD_START_US, &said, &status);
}
