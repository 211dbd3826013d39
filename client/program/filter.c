#include "client/program/filter.h"

#include "client/program/abi.h"
#include "client/tracee/hooks.h"
#include "proto/util/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The same on every architecture, and newer than some headers. */
#define NR_IO_URING_SETUP 425
#define NR_OPENAT2 437
#define NR_FACCESSAT2 439
#define NR_FCHMODAT2 452

/* The commonest come first, as the filter tries them in order. */
static const struct syscall_rule rules[] = {
#ifdef ABI_OWN_RULES
	ABI_OWN_RULES,
#endif
	{ SYS_openat, OPEN, 0, 1, 2 },
	{ SYS_readlinkat, READLINK, 0, 1, NONE },
	{ SYS_write, WRITE, 0, NONE, NONE },
	{ SYS_newfstatat, STAT, 0, 1, 3 },
	{ SYS_statx, STAT, 0, 1, 2 },
	{ SYS_faccessat, ACCESS, 0, 1, NONE },
	{ NR_FACCESSAT2, ACCESS, 0, 1, NONE },
	{ SYS_execve, EXECUTE, NONE, 0, NONE },
	{ SYS_execveat, EXECUTE, 0, 1, NONE },
	{ SYS_getdents64, LIST, 0, NONE, NONE },
	{ SYS_chdir, CHDIR, NONE, 0, NONE },
	{ SYS_fchdir, CHDIR, 0, NONE, NONE },
	{ SYS_mkdirat, MKDIR, 0, 1, NONE },
	{ SYS_unlinkat, REMOVE, 0, 1, NONE },
	{ SYS_renameat, RENAME, 0, 1, NONE },
	{ SYS_renameat2, RENAME, 0, 1, NONE },
	{ SYS_truncate, MODIFY, NONE, 0, NONE },
	{ SYS_fchmodat, MODIFY, 0, 1, NONE },
	{ NR_FCHMODAT2, MODIFY, 0, 1, NONE },
	{ SYS_fchownat, MODIFY, 0, 1, NONE },
	{ SYS_utimensat, MODIFY, 0, 1, NONE },
	{ SYS_writev, WRITEV, 0, NONE, NONE },
	{ SYS_pwrite64, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_pwritev, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_pwritev2, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_ftruncate, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_fallocate, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_sendfile, WRITE_OTHERWISE, 0, NONE, NONE },
	{ SYS_splice, WRITE_OTHERWISE, 2, NONE, NONE },
	{ SYS_copy_file_range, WRITE_OTHERWISE, 2, NONE, NONE },
	{ SYS_connect, CONNECT, NONE, NONE, NONE },
	{ SYS_ptrace, TRACE, NONE, NONE, NONE },
	{ SYS_clone, TRACE, NONE, NONE, 0 },
	{ SYS_linkat, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_symlinkat, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_mknodat, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_chroot, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_mount, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_setns, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_open_by_handle_at, UNTRACEABLE, NONE, NONE, NONE },
	{ NR_OPENAT2, UNTRACEABLE, NONE, NONE, NONE },
	{ NR_IO_URING_SETUP, UNTRACEABLE, NONE, NONE, NONE },
};

const struct syscall_rule *filter_rule_for(long number)
{
	for (size_t i = 0; i < COUNT_OF(rules); i++)
		if (rules[i].number == number)
			return &rules[i];
	return NULL;
}

#define LOAD(member)                                            \
	((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, \
				      offsetof(struct seccomp_data, member)))
#define SKIP_UNLESS(test, value, count) \
	((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count))
#define RETURN(value) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, value))

static struct sock_filter load_argument(int index)
{
	struct sock_filter load = LOAD(args);

	load.k += (uint32_t)index * sizeof(uint64_t);
	return load;
}

/* Four instructions at most, which decide a call that has the rule's number. */
static struct sock_filter *put_rule(struct sock_filter *at, const struct syscall_rule *rule)
{
	uint32_t last = SECCOMP_RET_TRACE;

	if (rule->action == STAT && rule->flags != NONE) {
		/* glibc's fstat is a stat with an empty path. */
		*at++ = load_argument(rule->flags);
		*at++ = SKIP_UNLESS(BPF_JSET, AT_EMPTY_PATH, 1);
		*at++ = RETURN(SECCOMP_RET_ALLOW);
	} else if (rule->action == READLINK && rule->fd != NONE) {
		*at++ = load_argument(rule->fd);
		*at++ = SKIP_UNLESS(BPF_JEQ, (uint32_t)UNTRACED_FD, 1);
		*at++ = RETURN(SECCOMP_RET_ALLOW);
	} else if (rule->action == WRITE) {
		*at++ = load_argument(rule->fd);
		*at++ = SKIP_UNLESS(BPF_JEQ, UNTRACED_WRITE_FD, 1);
		*at++ = RETURN(SECCOMP_RET_ALLOW);
	} else if (rule->action == TRACE && rule->flags != NONE) {
		*at++ = load_argument(rule->flags);
		*at++ = SKIP_UNLESS(BPF_JSET, CLONE_UNTRACED, 1);
		*at++ = RETURN(SECCOMP_RET_TRACE);
		last = SECCOMP_RET_ALLOW;
	}
	*at++ = RETURN(last);
	return at;
}

/* Written out, since libseccomp would cost every start of cubinctl its loading. */
int filter_install(void)
{
	struct sock_filter program[5 * COUNT_OF(rules) + 8], *at = program;

	*at++ = LOAD(arch);
	*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ABI_AUDIT_ARCH, 0, 2);
	*at++ = LOAD(nr);
	*at++ = SKIP_UNLESS(BPF_JGE, NR_FOREIGN, 1);
	*at++ = RETURN(SECCOMP_RET_TRACE);
	for (uint32_t i = 0; i < COUNT_OF(rules); i++) {
		struct sock_filter *test = at;
		at = put_rule(test + 1, &rules[i]);
		*test = SKIP_UNLESS(BPF_JEQ, rules[i].number, (uint8_t)(at - test - 1));
	}
	*at++ = RETURN(SECCOMP_RET_ALLOW);
	return filter_load(&(struct sock_fprog){ (unsigned short)(at - program), program });
}

int filter_load(const struct sock_fprog *filter)
{
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
		return -errno;
	/* Before Linux 5.16, a filter without this flag slows the compiler. 4.17 first knows it. */
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
		       filter) == 0 ||
			       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, filter) == 0
		       ? 0
		       : -errno;
}
