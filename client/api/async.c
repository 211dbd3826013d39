/* Compiles and links that run while the caller does something else. */
#include "client/api/compile.h"
#include "client/util/error.h"
#include "client/util/thread_pool.h"

#include <stdlib.h>
#include <string.h>

struct cubind_job {
	struct task task;
	struct arena arena; /* the copy of the request */
	bool is_link;
	cubind_request compile;
	cubind_link_request link;
	struct target target;
	struct attempt attempt;

	cubind_status status;
	cubind_result *result;
	char *error;
};

static void job_run(struct task *task)
{
	cubind_job *job = CONTAINER_OF(task, cubind_job, task);
	cubind_result *result = NULL;

	job->attempt.cancel = &task->abandoned;
	job->status = job->is_link
			      ? link_run(&job->link, &job->target, &job->attempt, &result)
			      : compile_run(&job->compile, &job->target, &job->attempt, &result);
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

static const char *const *copy_texts(struct arena *arena, const char *const *texts, size_t count)
{
	const char **copy = arena_array(arena, count, sizeof(*copy));

	for (size_t i = 0; copy && i < count; i++)
		copy[i] = arena_text(arena, texts[i]);
	return copy;
}

static const char *copy_sized(struct arena *arena, const void *data, size_t len)
{
	return len ? arena_copy(arena, span_of(data, len)) : arena_text(arena, data);
}

static void copy_compile(struct arena *arena, cubind_request *request)
{
	cubind_header *headers = arena_array(arena, request->header_count, sizeof(*headers));

	for (size_t i = 0; headers && i < request->header_count; i++) {
		headers[i] = request->headers[i];
		headers[i].name = arena_text(arena, headers[i].name);
		headers[i].text = copy_sized(arena, headers[i].text, headers[i].text_len);
	}
	request->headers = headers;
	request->source = copy_sized(arena, request->source, request->source_len);
	request->name = arena_text(arena, request->name);
	request->arch = arena_text(arena, request->arch);
	request->toolkit = arena_text(arena, request->toolkit);
	request->options = copy_texts(arena, request->options, request->option_count);
	request->name_expressions =
		copy_texts(arena, request->name_expressions, request->name_expression_count);
}

static void copy_link(struct arena *arena, cubind_link_request *request)
{
	cubind_input *inputs = arena_array(arena, request->input_count, sizeof(*inputs));

	for (size_t i = 0; inputs && i < request->input_count; i++) {
		cubind_input *input = &inputs[i];
		*input = request->inputs[i];
		if (input->result)
			input->data = cubind_result_data(
				input->result, (cubind_format)input->format, &input->size);
		input->result = NULL;
		input->name = arena_text(arena, input->name);
		input->data = copy_sized(arena, input->data, input->size);
	}
	request->inputs = inputs;
	request->arch = arena_text(arena, request->arch);
	request->toolkit = arena_text(arena, request->toolkit);
	request->options = copy_texts(arena, request->options, request->option_count);
}

static cubind_status prepare_compile(cubind_job *job, const void *request)
{
	cubind_status status =
		struct_adopt(&job->compile, sizeof(job->compile), request, "cubind_request");

	if (status == CUBIND_OK)
		status = compile_check(&job->compile, &job->target, &job->attempt);
	if (status == CUBIND_OK)
		copy_compile(&job->arena, &job->compile);
	return status;
}

static cubind_status prepare_link(cubind_job *job, const void *request)
{
	cubind_status status =
		struct_adopt(&job->link, sizeof(job->link), request, "cubind_link_request");

	job->is_link = true;
	if (status == CUBIND_OK)
		status = link_check(&job->link, &job->target, &job->attempt);
	if (status == CUBIND_OK)
		copy_link(&job->arena, &job->link);
	return status;
}

static cubind_status start(cubind_status (*prepare)(cubind_job *, const void *),
			   const void *request, cubind_job **out)
{
	if (!out)
		return error_set(CUBIND_E_INVALID, "job is NULL");
	*out = NULL;
	cubind_job *job = calloc(1, sizeof(*job));
	if (!job)
		return error_no_memory();

	cubind_status status = prepare(job, request);
	if (status == CUBIND_OK && job->arena.failed)
		status = error_no_memory();
	if (status != CUBIND_OK) {
		job_destroy(&job->task);
		return status;
	}
	job->task.run = job_run;
	job->task.destroy = job_destroy;
	pool_submit(&job->task);
	*out = job;
	return CUBIND_OK;
}

cubind_status cubind_compile_start(const cubind_request *request, cubind_job **job)
{
	return start(prepare_compile, request, job);
}

cubind_status cubind_link_start(const cubind_link_request *request, cubind_job **job)
{
	return start(prepare_link, request, job);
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
	pool_wait(&job->task);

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
