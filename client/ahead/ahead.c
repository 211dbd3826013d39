#include "client/ahead/ahead.h"

#include "client/ahead/work.h"
#include "proto/orphan.h"
#include "proto/util/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORK_US_MAX (600 * UINT64_C(1000000))
#define WORKING_POLL_MS 50
#define IDLE_POLL_MS 1000

/* Whoever reads the service's output waits until every copy of it is closed. */
static void leave_service(void)
{
	int null = open("/dev/null", O_RDWR);

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (dup2(null, fd) < 0)
			close(fd);
	closefrom(STDERR_FILENO + 1);
	setsid();
	signal(SIGCHLD, SIG_DFL);
	prctl(PR_SET_NAME, AHEAD_PROCESS_NAME);
}

/* Waits for that long, unless it ends. `pidfd` is negative before Linux 5.3. */
static bool goes_on(pid_t service, int pidfd, int ms)
{
	return poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, ms) <= 0 &&
	       (kill(service, 0) == 0 || errno != ESRCH);
}

static void watch(pid_t service)
{
	uint64_t deadline = monotonic_us() + WORK_US_MAX;
	int pidfd = (int)syscall(SYS_pidfd_open, service, 0);
	pid_t child = goes_on(service, pidfd, 0) ? fork() : -1;

	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		work_run();
		_exit(0);
	}
	while (child > 0 && waitpid(child, NULL, WNOHANG) == 0)
		if (!goes_on(service, pidfd, WORKING_POLL_MS) || monotonic_us() > deadline)
			break;
	if (child > 0 && waitpid(child, NULL, WNOHANG) == 0 && kill(child, SIGKILL) == 0)
		waitpid(child, NULL, 0);
	/* A service that has adopted this process could take its end for that of its own child. */
	while (getppid() == service && !orphan_is_awaited() &&
	       goes_on(service, pidfd, IDLE_POLL_MS))
		;
}

void ahead_start(pid_t service)
{
	if (fork() != 0)
		return;
	leave_service();
	watch(service);
	_exit(0);
}
