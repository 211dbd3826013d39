/*
 * usage: failing_allocations once|onward
 *
 * Makes each kind of request with the library's first allocation failing, then its second, and
 * so on; `onward` fails all later ones too. Each try is a fresh process, so that what happens
 * only on first use fails too. A request gives the right answer or CUBIND_E_NO_MEMORY, and the
 * next one is served by the daemon as if nothing had happened. Prints how many tries it made.
 */
#include "tests/programs/known.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define NOTHING_FAILED 10

static atomic_long countdown;
static atomic_bool armed;
static bool onward;

static bool fails(void)
{
	if (!atomic_load(&armed))
		return false;
	long left = atomic_fetch_sub(&countdown, 1);
	if (left > 0 || (left < 0 && !onward))
		return false;
	errno = ENOMEM;
	return true;
}

#define WRAP(type, name, parameters, arguments)                  \
	type __real_##name parameters;                           \
	type __wrap_##name parameters;                           \
	type __wrap_##name parameters                            \
	{                                                        \
		return fails() ? NULL : __real_##name arguments; \
	}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
WRAP(void *, malloc, (size_t size), (size))
WRAP(void *, calloc, (size_t count, size_t size), (count, size))
WRAP(void *, realloc, (void *old, size_t size), (old, size))
WRAP(char *, strdup, (const char *text), (text))
/* NOLINTEND(bugprone-macro-parentheses) */

static struct contents linked;

/* Each of these checks the answer if there is one, and returns the status. */

static cubind_status conclude(cubind_status status, cubind_result *result, struct contents expected)
{
	CHECK(status == CUBIND_OK ? result_holds(result, expected) : !result);
	CHECK(atomic_load(&armed) || !cubind_result_bypass_reason(result));
	cubind_result_free(result);
	return status;
}

static cubind_status from_files(void)
{
	cubind_request request = known_request(0);
	cubind_result *result;

	request.source = NULL;
	request.name = "./includes_0.cu";
	cubind_status status = cubind_compile(&request, &result);
	return conclude(status, result, known_kernel(0)->cubin);
}

static cubind_status as_a_job(void)
{
	static char padded[4000]; /* so that copies of it need blocks of their own */
	cubind_header header = { "h", padded, sizeof(padded) };
	cubind_request request = known_request(1);
	cubind_result *result = NULL;
	cubind_job *job;

	memcpy(memset(padded, ' ', sizeof(padded)), request.source, known_kernel(1)->source.size);
	request.source = "#include <h>";
	request.headers = &header;
	request.header_count = 1;
	request.name_expressions = (const char *[]){ "k" };
	request.name_expression_count = 1;
	cubind_status status = cubind_compile_start(&request, &job);
	if (status == CUBIND_OK)
		status = cubind_job_wait(job, &result);
	CHECK(status != CUBIND_OK || strcmp(cubind_result_lowered_name(result, "k"), "k") == 0);
	return conclude(status, result, known_kernel(1)->cubin);
}

static cubind_status many(void)
{
	cubind_request requests[] = { known_request(2), known_request(3) };
	cubind_result *results[2];
	cubind_status statuses[2];
	cubind_status status = cubind_compile_many(requests, 2, results, statuses);

	for (size_t i = 0; i < 2; i++)
		conclude(statuses[i], results[i], known_kernel(2 + i)->cubin);
	CHECK(status == (statuses[0] ? statuses[0] : statuses[1]));
	return status;
}

static cubind_status with_an_error(void)
{
	cubind_request request = known_request(0);
	cubind_result *result;

	request.source = "#error wrong";
	request.name = "/some/where/k.cu";
	cubind_status status = cubind_compile(&request, &result);
	CHECK(status != CUBIND_OK && (status == CUBIND_E_COMPILE) == (result != NULL));
	CHECK(!result || strstr(cubind_result_log(result), "/some/where/k.cu(1)"));
	cubind_result_free(result);
	return status == CUBIND_E_COMPILE ? CUBIND_OK : status;
}

static cubind_status a_link(void)
{
	cubind_link_request request = { .struct_size = sizeof(request),
					.inputs = &(cubind_input){ .name = "0.ptx" },
					.input_count = 1,
					.arch = "sm_90" };
	cubind_result *result;
	cubind_status status = cubind_link(&request, &result);

	return conclude(status, result, linked);
}

static _Noreturn void try_failing(cubind_status (*request)(void), long nth)
{
	atomic_store(&countdown, nth);
	atomic_store(&armed, true);
	cubind_status status = request();
	atomic_store(&armed, false);
	bool failed = atomic_load(&countdown) < 0;

	CHECK(status == CUBIND_OK || (failed && status == CUBIND_E_NO_MEMORY));
	CHECK(status == CUBIND_OK || strstr(cubind_last_error(), "memory"));
	CHECK(request() == CUBIND_OK);
	/* LeakSanitizer forgets an ending thread before libc has freed that thread's own memory. */
	for (struct stat tasks; stat("/proc/self/task", &tasks) == 0 && tasks.st_nlink > 3;)
		usleep(100);
	exit(failed ? 0 : NOTHING_FAILED);
}

int main(int argc, char **argv)
{
	cubind_status (*const requests[])(void) = { from_files, as_a_job, many, with_an_error,
						    a_link };
	int tries = 0;

	CHECK(argc == 2);
	onward = strcmp(argv[1], "onward") == 0;
	known_kernel(0);
	linked = read_numbered(0, "linked");
	for (size_t i = 0; i < sizeof(requests) / sizeof(requests[0]); i++) {
		int status = 0;
		for (long nth = 0; status == 0; nth++, tries++) {
			pid_t child = fork();
			if (child == 0)
				try_failing(requests[i], nth);
			CHECK(child > 0 && waitpid(child, &status, 0) == child);
			if (status && WEXITSTATUS(status) != NOTHING_FAILED) {
				fprintf(stderr, "request %zu, allocation %ld: status %#x\n", i, nth,
					status);
				return 1;
			}
		}
	}
	printf("%d\n", tries);
	return 0;
}
