/* What a process can and cannot do under the workers' filter. */
#include "tests/unit/unit.h"

#include "daemon/worker/sandbox.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Whether the filter ends a process that makes this call. */
static bool forbidden(long call, long first, long second, long third)
{
	pid_t pid = fork();
	int status;

	if (pid == 0) {
		signal(SIGSYS, SIG_DFL);
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
		int r = sandbox_enter();
		if (r == 0)
			syscall(call, first, second, third, 0L, 0L);
		syscall(SYS_exit_group, r != 0);
	}
	assert_int_equal(waitpid(pid, &status, 0), pid);
	assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS));
	return status != 0;
}

static void it_cannot_reach_files_programs_or_other_processes(void **state)
{
	struct rlimit limit = { 1, 1 };
	struct stat st;

	assert_false(forbidden(SYS_write, -1, 0, 0));
	assert_false(forbidden(SYS_prlimit64, 0, RLIMIT_CPU, (long)&limit));

	assert_true(forbidden(SYS_openat, AT_FDCWD, (long)"absent", O_RDONLY));
	assert_true(forbidden(SYS_newfstatat, AT_FDCWD, (long)"absent", (long)&st));
	assert_true(forbidden(SYS_unlinkat, AT_FDCWD, (long)"absent", 0));
	assert_true(forbidden(SYS_execve, (long)"absent", 0, 0));
	assert_true(forbidden(SYS_socket, AF_UNIX, SOCK_STREAM, 0));
	assert_true(forbidden(SYS_clone, SIGCHLD, 0, 0));
	assert_true(forbidden(SYS_kill, getpid(), 0, 0));
	/* It fails with no effect, or this process would be killed. */
	assert_false(forbidden(SYS_tgkill, getpid(), getpid(), SIGKILL));
	assert_true(forbidden(SYS_prctl, PR_SET_PDEATHSIG, 0, 0));
	assert_true(forbidden(SYS_setsid, 0, 0, 0));
	assert_true(forbidden(SYS_prlimit64, 0, RLIMIT_AS, (long)&limit));
	assert_true(forbidden(SYS_prlimit64, getpid(), RLIMIT_STACK, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(it_cannot_reach_files_programs_or_other_processes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
