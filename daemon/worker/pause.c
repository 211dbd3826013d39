#include "daemon/worker/pause.h"

#include "daemon/worker/files.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/staging.h"
#include "proto/worker.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static void report_pause(struct stream *daemon)
{
	SCOPED(buf) frame = { 0 };
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	size_t opened = field_open(&frame, JOB_PAUSED);
	field_put_number(&frame, JOB_TAG_PID, (uint64_t)syscall(SYS_getpid));
	field_put_number(&frame, JOB_TAG_MEMORY, (uint64_t)usage.ru_maxrss * 1024);
	field_close(&frame, opened);
	if (stream_send(daemon, &frame) < 0)
		_exit(EXIT_FAILURE);
}

/* If there can be no fork, the daemon sees its socket close. */
static void fork_to(struct stream *daemon, int fd)
{
	staging_check();
	if (fd < 0 || syscall(SYS_clone, SANDBOX_FORK_FLAGS, 0, 0, 0, 0) != 0) {
		close(fd);
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "cubind-prefix");
	stream_deinit(daemon);
	daemon->fd = fd;
	guards_begin(fd);
	files_begin_fork();
	report_pause(daemon);
}

struct span pause_until_resumed(struct stream *daemon)
{
	struct field order;

	guards_refuse_printing();
	files_pause();
	report_pause(daemon);
	while (stream_receive(daemon, &order) == 0) {
		if (order.tag == JOB_RESUME) {
			prctl(PR_SET_NAME, "cubind-job");
			return order.value;
		}
		fork_to(daemon, stream_take_passed(daemon));
	}
	_exit(EXIT_SUCCESS);
}
