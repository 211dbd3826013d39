#include "daemon/worker/sandbox.h"

#include "proto/util/bytes.h"

#include <errno.h>
#include <seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static const char *const allowed[] = {
	"read",
	"write",
	"writev",
	"sendto",
	"recvmsg",
	"close",
	"pipe2",
	"dup3",
	"lseek",
	"brk",
	"mmap",
	"munmap",
	"mremap",
	"mprotect",
	"madvise",
	"futex",
	"gettid",
	"getpid",
	"rt_sigaction",
	"rt_sigreturn",
	"rt_sigprocmask",
	"sigaltstack",
	"clock_gettime",
	"gettimeofday",
	"getrusage",
	"sched_yield",
	"sysinfo",
	"getrlimit",
	"set_robust_list",
	"rseq",
	"nanosleep",
	"clock_nanosleep",
	"getrandom",
	"restart_syscall",
	"exit",
	"exit_group",
	"sched_get_priority_min",
	"sched_get_priority_max",
};

/* Hints that are taken as given, with nothing done. */
static const char *const ignored[] = {
	"mlock", "munlock", "fadvise64", "fsync", "fdatasync", "sched_setaffinity", "setpriority",
};

/*
 * A filter cannot read clone3's flags, and libc then uses clone. Nor can it tell a fork's own pid
 * from another's, and without tgkill libc aborts by a fault. The rest are optional too.
 */
static const char *const missing[] = {
	"clone3", "tgkill", "membarrier", "getcpu", "get_mempolicy", "set_mempolicy", "mbind",
};

static int add_each(scmp_filter_ctx filter, uint32_t action, const char *const *names, size_t count)
{
	int r = 0;

	for (size_t i = 0; r == 0 && i < count; i++) {
		int number = seccomp_syscall_resolve_name(names[i]);
		if (number >= 0)
			r = seccomp_rule_add(filter, action, number, 0);
	}
	return r;
}

static int add_rules(scmp_filter_ctx filter)
{
	int r = add_each(filter, SCMP_ACT_ALLOW, allowed, COUNT_OF(allowed));

	if (r == 0)
		r = add_each(filter, SCMP_ACT_ERRNO(0), ignored, COUNT_OF(ignored));
	if (r == 0)
		r = add_each(filter, SCMP_ACT_ERRNO(ENOSYS), missing, COUNT_OF(missing));
	/* Threads, for -split-compile. */
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
				     SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1,
				     SCMP_A0(SCMP_CMP_EQ, SANDBOX_FORK_FLAGS));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 2,
				     SCMP_A0(SCMP_CMP_EQ, PR_SET_PDEATHSIG),
				     SCMP_A1(SCMP_CMP_EQ, SIGKILL));
	/* NVRTC raises its own limits on stack and CPU time. */
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2,
				     SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A1(SCMP_CMP_EQ, RLIMIT_STACK));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2,
				     SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A1(SCMP_CMP_EQ, RLIMIT_CPU));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 2,
				     SCMP_A0(SCMP_CMP_EQ, 0), SCMP_A2(SCMP_CMP_EQ, 0));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(prctl), 1,
				     SCMP_A0(SCMP_CMP_EQ, PR_SET_NAME));
	if (r == 0)
		r = seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOTTY), SCMP_SYS(ioctl), 0);
	return r;
}

int sandbox_enter(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_TRAP);

	if (!filter)
		return -ENOSYS;
#if SCMP_VER_MAJOR > 2 || SCMP_VER_MINOR >= 5
	/* Before Linux 5.16, a filter would turn on Spectre mitigations that slow the compiler. */
	seccomp_attr_set(filter, SCMP_FLTATR_CTL_SSB, 1);
#endif
	int r = add_rules(filter);
	if (r == 0)
		r = seccomp_load(filter);
	seccomp_release(filter);
	return r;
}
