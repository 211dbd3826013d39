/* The calls that start a compile or a link, which runs on the caller's thread or as a job. */
#include "client/api/compile.h"
#include "client/util/error.h"
#include "client/util/thread_pool.h"
#include "proto/util/clock.h"
#include "proto/util/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Over thirty years, and far from an overflow. */
#define TIMEOUT_MAX_MS 1000000000000

/* A request that has been checked. */
struct call {
	bool is_link;
	cubind_request compile;
	cubind_link_request link;
	struct attempt attempt;
};

struct cubind_job {
	struct task task;
	struct call call;
	struct arena arena; /* copies of all that the request points to */

	cubind_status status;
	cubind_result *result;
	char *error;
};

static cubind_status call_check(struct call *call, bool is_link, const void *request)
{
	call->is_link = is_link;
	return is_link ? link_check(&call->link, request, &call->attempt)
		       : compile_check(&call->compile, request, &call->attempt);
}

static cubind_status call_run(const struct call *call, cubind_result **result)
{
	return call->is_link ? link_run(&call->link, &call->attempt, result)
			     : compile_run(&call->compile, &call->attempt, result);
}

static void job_run(struct task *task)
{
	cubind_job *job = CONTAINER_OF(task, cubind_job, task);
	cubind_result *result = NULL;

	job->status = call_run(&job->call, &result);
	job->result = result;
	job->error = job->status == CUBIND_OK ? NULL : strdup(cubind_last_error());
}

static void job_destroy(struct task *task)
{
	cubind_job *job = CONTAINER_OF(task, cubind_job, task);

	cubind_result_free(job->result);
	arena_deinit(&job->arena);
	free(job->error);
	free(job);
}

/* All that is copied goes into the identity of a job with a deadline. */
static const char *copy_sized(cubind_job *job, const void *data, size_t len)
{
	struct span bytes = len ? span_of(data, len) : span_of_text(data);

	if (job->call.attempt.timeout_ms)
		job->task.identity = job->task.identity * 0x9E3779B97F4A7C15 + table_hash(bytes);
	return data ? arena_copy(&job->arena, bytes) : NULL;
}

static const char *copy_text(cubind_job *job, const char *text)
{
	return copy_sized(job, text, 0);
}

static const char *const *copy_texts(cubind_job *job, const char *const *texts, size_t count)
{
	const char **copy = arena_array(&job->arena, count, sizeof(*copy));

	for (size_t i = 0; copy && i < count; i++)
		copy[i] = copy_text(job, texts[i]);
	return copy;
}

static void copy_compile(cubind_job *job, cubind_request *request)
{
	cubind_header *headers = arena_array(&job->arena, request->header_count, sizeof(*headers));

	job->task.identity = request->emit ^ (uint64_t)request->flags << 32;
	for (size_t i = 0; headers && i < request->header_count; i++) {
		headers[i] = request->headers[i];
		headers[i].name = copy_text(job, headers[i].name);
		headers[i].text = copy_sized(job, headers[i].text, headers[i].text_len);
	}
	request->headers = headers;
	request->source = copy_sized(job, request->source, request->source_len);
	request->name = copy_text(job, request->name);
	request->arch = copy_text(job, request->arch);
	request->toolkit = copy_text(job, request->toolkit);
	request->options = copy_texts(job, request->options, request->option_count);
	request->name_expressions =
		copy_texts(job, request->name_expressions, request->name_expression_count);
}

static void copy_link(cubind_job *job, cubind_link_request *request)
{
	cubind_input *inputs = arena_array(&job->arena, request->input_count, sizeof(*inputs));

	job->task.identity = request->emit ^ (uint64_t)request->flags << 32;
	for (size_t i = 0; inputs && i < request->input_count; i++) {
		cubind_input *input = &inputs[i];
		*input = request->inputs[i];
		if (input->result)
			input->data = cubind_result_data(
				input->result, (cubind_format)input->format, &input->size);
		input->result = NULL;
		input->name = copy_text(job, input->name);
		input->data = copy_sized(job, input->data, input->size);
	}
	request->inputs = inputs;
	request->arch = copy_text(job, request->arch);
	request->toolkit = copy_text(job, request->toolkit);
	request->options = copy_texts(job, request->options, request->option_count);
}

static cubind_status submit(const struct call *call, cubind_job **out)
{
	uint64_t timeout_ms = call->attempt.timeout_ms;
	cubind_job *job = calloc(1, sizeof(*job));

	if (!job)
		return error_no_memory();
	job->call = *call;
	job->call.attempt.task = &job->task;
	if (call->is_link)
		copy_link(job, &job->call.link);
	else
		copy_compile(job, &job->call.compile);
	if (job->arena.failed) {
		job_destroy(&job->task);
		return error_no_memory();
	}
	if (timeout_ms && timeout_ms < TIMEOUT_MAX_MS)
		job->task.deadline_us = monotonic_us() + timeout_ms * 1000;
	job->task.identity += (uint64_t)call->attempt.gpu;
	job->task.run = job_run;
	job->task.destroy = job_destroy;
	pool_submit(&job->task);
	*out = job;
	return CUBIND_OK;
}

static cubind_status start(bool is_link, const void *request, cubind_job **job)
{
	struct call call;

	if (!job)
		return error_set(CUBIND_E_INVALID, "job is NULL");
	*job = NULL;
	cubind_status status = call_check(&call, is_link, request);
	return status == CUBIND_OK ? submit(&call, job) : status;
}

/* A request with a timeout runs as a job, which can go on after the caller has left. */
static cubind_status run(bool is_link, const void *request, cubind_result **result)
{
	cubind_job *job = NULL;
	struct call call;

	if (!result)
		return error_set(CUBIND_E_INVALID, "result is NULL");
	*result = NULL;
	cubind_status status = call_check(&call, is_link, request);
	if (status == CUBIND_OK)
		status = call.attempt.timeout_ms ? submit(&call, &job) : call_run(&call, result);
	return job ? cubind_job_wait(job, result) : status;
}

cubind_status cubind_compile(const cubind_request *request, cubind_result **result)
{
	return run(false, request, result);
}

cubind_status cubind_compile_source(const char *source, cubind_result **result)
{
	cubind_request request = { .struct_size = sizeof(request), .source = source };

	return cubind_compile(&request, result);
}

cubind_status cubind_link(const cubind_link_request *request, cubind_result **result)
{
	return run(true, request, result);
}

cubind_status cubind_compile_start(const cubind_request *request, cubind_job **job)
{
	return start(false, request, job);
}

cubind_status cubind_link_start(const cubind_link_request *request, cubind_job **job)
{
	return start(true, request, job);
}

int cubind_job_done(cubind_job *job)
{
	return !job || pool_is_done(&job->task);
}

int cubind_job_fd(cubind_job *job)
{
	return job ? pool_event_fd(&job->task) : -1;
}

cubind_status cubind_job_wait(cubind_job *job, cubind_result **result)
{
	if (result)
		*result = NULL;
	if (!job || !result)
		return error_set(CUBIND_E_INVALID, "job or result is NULL");
	if (!pool_wait(&job->task)) {
		error_set(CUBIND_E_TIMED_OUT,
			  "the result was not ready in %" PRIu64
			  " ms; the work goes on, for a later call",
			  job->call.attempt.timeout_ms);
		pool_detach(&job->task);
		return CUBIND_E_TIMED_OUT;
	}

	cubind_status status = job->status;
	if (status != CUBIND_OK)
		error_set(status, "%s", job->error ? job->error : "out of memory");
	*result = job->result;
	job->result = NULL;
	pool_release(&job->task);
	return status;
}

void cubind_job_free(cubind_job *job)
{
	if (job)
		pool_release(&job->task);
}
