#include "daemon/worker/child.h"

#include "proto/worker.h"
#include "daemon/worker/files.h"
#include "daemon/worker/hooks.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/prefault.h"
#include "daemon/worker/pch.h"
#include "daemon/worker/sandbox.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* Returns the end of a pipe from which to learn whether the compiler printed anything. */
static int confine(const struct worker_setup *setup)
{
	struct rlimit memory = { setup->memory_limit, setup->memory_limit }, inherited;
	int printed[2];

	if (getrlimit(RLIMIT_AS, &inherited) == 0 && inherited.rlim_max < memory.rlim_max)
		memory.rlim_cur = memory.rlim_max = inherited.rlim_max;
	if (pipe2(printed, O_NONBLOCK) < 0 || dup2(printed[1], STDOUT_FILENO) < 0 ||
	    dup2(printed[1], STDERR_FILENO) < 0 || setrlimit(RLIMIT_AS, &memory) < 0 ||
	    (setup->sandbox && sandbox_enter() < 0))
		job_abort(FAILURE_BUSY, "the worker could not confine itself");
	return printed[0];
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

static void compile(const struct loaded_compiler *compiler, const struct request *request,
		    struct buf *reply)
{
	size_t start = field_open(reply, TAG_RESULT);
	struct result result;

	if (compiler_run(compiler, request, reply) < 0 ||
	    result_decode(&result, span_of(reply->data + start, reply->len - start)) < 0)
		job_abort(FAILURE_LIMIT, "the result is over the limit of 512 MiB");
	field_close(reply, start);
	refuse_passing_fault(compiler->compiler, result.status);
	pch_end(&result, reply);
}

void child_run(const struct worker_setup *setup, int fd, bool spare)
{
	struct stream daemon = { .fd = fd };
	struct span encoded, key, inherited;
	struct buf reply = { 0 };
	struct request request;
	struct field order;
	struct why why;
	uint64_t seed;
	char byte;

	prctl(PR_SET_NAME, "cubind-spare");
	guards_begin(fd);
	int printed = confine(setup);
	if (spare)
		prefault_pages();
	if (stream_receive(&daemon, &order) < 0 ||
	    !fields_find(order.value, TAG_REQUEST, &encoded) ||
	    !fields_find(order.value, TAG_DATA, &key) || key.len < sizeof(seed) ||
	    request_decode(&request, encoded, &why) < 0)
		_exit(EXIT_FAILURE);
	memcpy(&seed, key.data, sizeof(seed));
	fields_find(order.value, JOB_TAG_INHERITED, &inherited);
	/* The request points into that memory, which the next frame must not overwrite. */
	stream_take(&daemon);

	prctl(PR_SET_NAME, request.name && strstr(request.name, PREFIX_PROGRAM) ? "cubind-prefix"
										: "cubind-job");
	hooks_set_cwd(request.cwd);
	if (request.pwd)
		setenv("PWD", request.pwd, 1);
	pch_begin(&setup->compiler, &request, order.value, stream_take_passed(&daemon));
	files_begin(&daemon, &request, seed, inherited);
	size_t frame = field_open(&reply, MSG_RESULT);
	compile(&setup->compiler, &request, &reply);
	fflush(stdout);
	if (read(printed, &byte, 1) > 0)
		job_abort(FAILURE_UNCACHEABLE, "the compiler printed outside its log");

	field_put_number(&reply, TAG_OPENED, files_end());
	field_close(&reply, frame);
	_exit(stream_send(&daemon, &reply) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
