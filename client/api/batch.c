/* Many requests in one call. */
#include "client/api/compile.h"
#include "client/util/error.h"

#include <stdlib.h>
#include <string.h>

/* With a wild size, the first request stands for all, and is refused each time. */
static const void *request_at(const cubind_request *requests, size_t index)
{
	size_t stride = requests->struct_size <= STRUCT_SIZE_MAX ? requests->struct_size : 0;

	return (const char *)requests + index * stride;
}

/* A file is left unread, as it may be a pipe. */
static cubind_result *find(const void *request)
{
	cubind_result *result = NULL;
	cubind_request given;
	struct attempt attempt;

	if (compile_check(&given, request, &attempt) != CUBIND_OK || !given.source ||
	    compile_is_fatbin(&given, &attempt))
		return NULL;
	attempt.flags |= CUBIND_LOOKUP_ONLY;
	attempt.without_remote = true;
	if (compile_run(&given, &attempt, &result) == CUBIND_OK)
		return result;
	cubind_result_free(result);
	return NULL;
}

size_t cubind_find_many(const cubind_request *requests, size_t count, cubind_result **results)
{
	size_t found = 0;

	for (size_t i = 0; results && i < count; i++) {
		results[i] = requests ? find(request_at(requests, i)) : NULL;
		found += results[i] != NULL;
	}
	return found;
}

/* Remembers the failure with the lowest index, whatever order they come in. */
struct first_failure {
	size_t index;
	cubind_status status;
	char *error;
};

static void note(struct first_failure *first, cubind_status *statuses, size_t index,
		 cubind_status status)
{
	if (statuses)
		statuses[index] = status;
	if (status == CUBIND_OK || index > first->index)
		return;
	free(first->error);
	*first = (struct first_failure){ index, status, strdup(cubind_last_error()) };
}

cubind_status cubind_compile_many(const cubind_request *requests, size_t count,
				  cubind_result **results, cubind_status *statuses)
{
	struct first_failure first = { .index = SIZE_MAX };

	if (count == 0)
		return CUBIND_OK;
	if (!requests || !results)
		return error_set(CUBIND_E_INVALID, "requests or results is NULL");

	cubind_job **jobs = calloc(count, sizeof(cubind_job *));
	for (size_t i = 0; i < count; i++) {
		results[i] = NULL;
		note(&first, statuses, i,
		     jobs ? cubind_compile_start(request_at(requests, i), &jobs[i])
			  : error_no_memory());
	}
	for (size_t i = 0; jobs && i < count; i++)
		if (jobs[i])
			note(&first, statuses, i, cubind_job_wait(jobs[i], &results[i]));
	free(jobs);

	if (first.status != CUBIND_OK)
		error_set(first.status, "%s", first.error ? first.error : "out of memory");
	free(first.error);
	return first.status;
}
