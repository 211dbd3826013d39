#include "daemon/worker/child.h"

#include "compiler/stand_ins.h"
#include "daemon/worker/files.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/prefault.h"
#include "daemon/worker/sandbox.h"
#include "daemon/worker/staging.h"
#include "proto/worker.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct stream daemon_stream;

static void confine(const struct worker_setup *setup)
{
	struct rlimit memory = { setup->memory_limit, setup->memory_limit }, inherited;

	if (getrlimit(RLIMIT_AS, &inherited) == 0 && inherited.rlim_max < memory.rlim_max)
		memory.rlim_cur = memory.rlim_max = inherited.rlim_max;
	if (setrlimit(RLIMIT_AS, &memory) < 0 || (setup->sandbox && sandbox_enter() < 0))
		job_abort(FAILURE_BUSY, "the worker could not confine itself");
}

static void refuse_passing_fault(const struct compiler *compiler, int status)
{
	enum failure failure = compiler->classify(status);
	struct why why;

	if (failure)
		job_abort(why_set(&why, failure, "%s reported a fault of its own, status %d",
				  compiler->title, status),
			  why.text);
}

static void report_pause(void)
{
	SCOPED(buf) frame = { 0 };
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	size_t opened = field_open(&frame, JOB_PAUSED);
	field_put_number(&frame, JOB_TAG_PID, (uint64_t)syscall(SYS_getpid));
	field_put_number(&frame, JOB_TAG_MEMORY, (uint64_t)usage.ru_maxrss * 1024);
	field_close(&frame, opened);
	if (stream_send(&daemon_stream, &frame) < 0)
		_exit(EXIT_FAILURE);
}

/* If there can be no fork, the daemon sees its socket close. */
static void fork_to(int fd)
{
	staging_check();
	if (fd < 0 || syscall(SYS_clone, SANDBOX_FORK_FLAGS, 0, 0, 0, 0) != 0) {
		close(fd);
		return;
	}
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_NAME, "cubind-prefix");
	stream_deinit(&daemon_stream);
	daemon_stream.fd = fd;
	guards_begin(fd);
	files_begin_fork();
	report_pause();
}

/* Forks as often as the daemon says. Returns the next stage, in this process or in a fork. */
static struct span pause_until_resumed(void)
{
	struct field order;

	guards_refuse_printing();
	files_pause();
	report_pause();
	while (stream_receive(&daemon_stream, &order) == 0) {
		if (order.tag == JOB_RESUME) {
			prctl(PR_SET_NAME, "cubind-job");
			return order.value;
		}
		fork_to(stream_take_passed(&daemon_stream));
	}
	_exit(EXIT_SUCCESS);
}

static void compile(const struct loaded_compiler *compiler, struct request *request,
		    struct span order, struct buf *reply)
{
	size_t start = field_open(reply, TAG_RESULT);
	struct result result;
	struct span key;
	int r;

	if (fields_find(order, TAG_DATA, &key)) {
		files_set_key(key);
		files_note_source(span_of_text(request->source));
		r = compiler_run(compiler, request, reply);
	} else {
		r = staging_run(compiler, request, order, pause_until_resumed, reply);
	}
	if (r < 0 || result_decode(&result, span_of(reply->data + start, reply->len - start)) < 0)
		job_abort(FAILURE_LIMIT, "the result is over the limit of 512 MiB");
	if (request_type(request)->has_source)
		field_put_number(reply, RESULT_TAG_STAND_INS,
				 stand_ins_used(request, &result, files_source_uses()));
	field_close(reply, start);
	refuse_passing_fault(compiler->compiler, result.status);
}

void child_run(const struct worker_setup *setup, int fd, bool spare)
{
	struct buf reply = { 0 };
	struct request request;
	struct span encoded;
	struct field order;
	struct why why;

	prctl(PR_SET_NAME, "cubind-spare");
	daemon_stream.fd = fd;
	guards_begin(fd);
	confine(setup);
	if (spare)
		prefault_pages();
	if (stream_receive(&daemon_stream, &order) < 0 ||
	    !fields_find(order.value, TAG_REQUEST, &encoded) ||
	    request_decode(&request, encoded, &why) < 0)
		_exit(EXIT_FAILURE);
	/* The request points into that memory, which the next frame must not overwrite. */
	stream_take(&daemon_stream);

	prctl(PR_SET_NAME, "cubind-job");
	if (request.pwd)
		setenv("PWD", request.pwd, 1);
	files_begin(&daemon_stream, &request);
	size_t frame = field_open(&reply, MSG_RESULT);
	compile(&setup->compiler, &request, order.value, &reply);
	guards_refuse_printing();

	field_put_number(&reply, TAG_OPENED, files_end());
	field_close(&reply, frame);
	_exit(stream_send(&daemon_stream, &reply) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
