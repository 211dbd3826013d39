#include "client/cli/program/syscalls.h"

#include "client/tracee/hooks.h"
#include "proto/limits.h"
#include "proto/util/path.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

#define PAGE 4096
#define NONE (-1)
/* The same on every architecture, and newer than some headers. */
#define NR_IO_URING_SETUP 425
#define NR_OPENAT2 437
#define NR_FACCESSAT2 439
#define NR_FCHMODAT2 452
#define NR_FOREIGN 0x40000000 /* x32's, from here on */

enum action {
	OPEN,
	STAT,
	LSTAT,
	ACCESS,
	READLINK,
	EXECUTE,
	LIST,
	CHDIR,
	CREATE,
	MKDIR,
	MODIFY,
	REMOVE,
	RENAME, /* the new name's arguments follow the old one's */
	WRITE,
	WRITEV,
	WRITE_OTHERWISE,
	CONNECT,
	UNTRACEABLE,
};

/* The last three are indexes of arguments, or NONE. */
struct rule {
	uint32_t number;
	enum action action;
	int fd;
	int path;
	int flags;
};

/* The commonest come first, as the filter tries them in order. */
static const struct rule rules[] = {
#ifdef __x86_64__
	{ SYS_readlink, READLINK, NONE, 0, NONE },
	{ SYS_open, OPEN, NONE, 0, 1 },
	{ SYS_stat, STAT, NONE, 0, NONE },
	{ SYS_lstat, LSTAT, NONE, 0, NONE },
	{ SYS_access, ACCESS, NONE, 0, NONE },
	{ SYS_creat, CREATE, NONE, 0, NONE },
	{ SYS_mkdir, MKDIR, NONE, 0, NONE },
	{ SYS_unlink, REMOVE, NONE, 0, NONE },
	{ SYS_rmdir, REMOVE, NONE, 0, NONE },
	{ SYS_rename, RENAME, NONE, 0, NONE },
	{ SYS_getdents, LIST, 0, NONE, NONE },
	{ SYS_chmod, MODIFY, NONE, 0, NONE },
	{ SYS_chown, MODIFY, NONE, 0, NONE },
	{ SYS_lchown, MODIFY, NONE, 0, NONE },
	{ SYS_utime, MODIFY, NONE, 0, NONE },
	{ SYS_utimes, MODIFY, NONE, 0, NONE },
	{ SYS_link, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_symlink, UNTRACEABLE, NONE, NONE, NONE },
	{ SYS_mknod, UNTRACEABLE, NONE, NONE, NONE },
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

/* NULL for a call of another ABI. */
static const struct rule *rule_for(long number)
{
	for (size_t i = 0; i < COUNT_OF(rules); i++)
		if (rules[i].number == number)
			return &rules[i];
	return NULL;
}

/* ---- The filter ---- */

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

#define LOAD(member)                                            \
	((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, \
				      offsetof(struct seccomp_data, member)))
#define SKIP_UNLESS(test, value, count) \
	((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, count))
#define RETURN(value) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, value))

/* Written out, since libseccomp would cost every start of cubinctl its loading. */
int syscalls_install_filter(void)
{
	struct sock_filter program[5 * COUNT_OF(rules) + 8], *at = program;

	*at++ = LOAD(arch);
	*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCH, 0, 2);
	*at++ = LOAD(nr);
	*at++ = SKIP_UNLESS(BPF_JGE, NR_FOREIGN, 1);
	*at++ = RETURN(SECCOMP_RET_TRACE);
	for (uint32_t i = 0; i < COUNT_OF(rules); i++) {
		/* glibc's fstat is a stat with an empty path. */
		bool is_stat = rules[i].action == STAT && rules[i].flags != NONE;
		bool is_readlink = rules[i].action == READLINK && rules[i].fd != NONE;
		*at++ = SKIP_UNLESS(BPF_JEQ, rules[i].number, is_stat || is_readlink ? 4 : 1);
		if (is_stat || is_readlink) {
			*at = LOAD(args);
			at++->k += is_stat ? (uint32_t)rules[i].flags * sizeof(uint64_t) : 0;
			*at++ = is_stat ? SKIP_UNLESS(BPF_JSET, AT_EMPTY_PATH, 1)
					: SKIP_UNLESS(BPF_JEQ, (uint32_t)UNTRACED_FD, 1);
			*at++ = RETURN(SECCOMP_RET_ALLOW);
		}
		*at++ = RETURN(SECCOMP_RET_TRACE);
	}
	*at++ = RETURN(SECCOMP_RET_ALLOW);

	struct sock_fprog filter = { (unsigned short)(at - program), program };
	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
			       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0
		       ? -errno
		       : 0;
}

/* ---- Reading the tracee ---- */

bool syscall_read(pid_t pid, struct syscall *call)
{
	struct user_regs_struct r;
	struct iovec registers = { &r, sizeof(r) };

	if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers) < 0)
		return false;
	if (registers.iov_len != sizeof(r)) {
		*call = (struct syscall){ .number = NR_FOREIGN };
		return true;
	}
#ifdef __x86_64__
	*call = (struct syscall){ (long)r.orig_rax,
				  { r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9 },
				  (int64_t)r.rax };
#else
	*call = (struct syscall){ .number = (long)r.regs[8], .result = (int64_t)r.regs[0] };
	memcpy(call->arguments, r.regs, sizeof(call->arguments));
#endif
	return true;
}

static bool lose_track(const struct trace_context *context)
{
	return invocation_refuse(context->accesses->call, BYPASS_TRACING,
				 "a process cannot be looked into: %s", strerror(errno));
}

static bool read_memory(const struct trace_context *context, pid_t pid, uint64_t address, void *out,
			size_t len)
{
	struct iovec from = { (void *)address, len }; /* NOLINT: it is another process's pointer */

	return process_vm_readv(pid, &(struct iovec){ out, len }, 1, &from, 1, 0) == (ssize_t)len ||
	       lose_track(context);
}

/* A little at a time, as most paths are short and the next page may not be there. */
static bool read_text(const struct trace_context *context, pid_t pid, uint64_t address,
		      char text[PATH_MAX])
{
	text[0] = 0;
	for (size_t at = 0, len; address; at += len) {
		len = PAGE - (address + at) % PAGE;
		len = len > 256 ? 256 : len;
		if (at + len > PATH_MAX) {
			errno = ENAMETOOLONG;
			return lose_track(context);
		}
		if (!read_memory(context, pid, address + at, text + at, len))
			return false;
		if (memchr(text + at, 0, len))
			break;
	}
	return true;
}

struct proc_path {
	char text[48];
};

static struct proc_path descriptor_path(pid_t pid, int fd)
{
	struct proc_path path;

	if (fd == AT_FDCWD)
		snprintf(path.text, sizeof(path.text), "/proc/%d/cwd", pid);
	else
		snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", pid, fd);
	return path;
}

/* The path that the call names, as this process would name it. `shift` is added to each index. */
static bool read_path(const struct trace_context *context, const struct tracee *tracee,
		      const struct rule *rule, int shift, char path[PATH_MAX])
{
	const uint64_t *arguments = tracee->call.arguments + shift;
	int fd = rule->fd == NONE ? AT_FDCWD : (int)arguments[rule->fd];
	char dir[PATH_MAX] = "", name[PATH_MAX];

	if (!read_text(context, tracee->pid, rule->path == NONE ? 0 : arguments[rule->path], path))
		return false;
	if (path[0] == '/' || (fd == AT_FDCWD && (!context->directory_changed || !path[0])))
		return true;
	if (readlink(descriptor_path(tracee->pid, fd).text, dir, sizeof(dir) - 1) < 0)
		return lose_track(context);
	if (dir[0] != '/')
		return false; /* a pipe or a socket */
	if (path[0] && span_equal(span_of_text(dir), context->accesses->call->roots.at->text))
		return true;
	/* Where that directory is may follow from ours. */
	if (path[0])
		accesses_look(context->accesses, QUESTION_SPELLING, ".");
	stpcpy(name, path);
	stpcpy(path, dir);
	return !name[0] || path_join(path, dir, name) == 0;
}

/* ---- Looking and reading ---- */

static void note_link(struct accesses *accesses, struct tracee *tracee, const char *path)
{
	tracee->last_link = accesses_look(accesses, QUESTION_LINK, path);
}

/*
 * A tool that resolves a path a link at a time then opens it under a name that does not show which
 * root it came by. client/tracee/hooks.c keeps the usual ones from doing so.
 */
static void note_read(struct accesses *accesses, const struct tracee *tracee, const char *path)
{
	accesses_read(accesses, path);
	accesses->roots_are_unknown |=
		tracee->last_link && strcmp(tracee->last_link->path, path) == 0;
}

static bool records_file_times(pid_t pid)
{
	char path[48], name[32] = "";

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool known = fd >= 0 && read(fd, name, sizeof(name) - 1) > 0;
	if (fd >= 0)
		close(fd);
	name[strcspn(name, "\n")] = 0;
	const struct compiler *compiler = compiler_run_as(name);
	return !known || (compiler && compiler->program->records_file_times);
}

static void note_stat(struct accesses *accesses, const struct tracee *tracee, const char *path)
{
	const struct invocation *call = accesses->call;
	const struct access *access = accesses_look(accesses, "", path);
	bool is_input = !call->compiler->program->inputs && strcmp(path, call->first_input) == 0;

	if (access && access->seen.stamp.kind == PATH_FILE && !call->ignores_file_times &&
	    !is_input && records_file_times(tracee->pid))
		accesses_look(accesses, QUESTION_TIME, path);
}

/* nvcc lists the temporary directory to find its own files. */
static void note_listing(struct accesses *accesses, const char *path)
{
	char temporary[PATH_MAX];

	if (!realpath(temporary_dir(), temporary) || strcmp(path, temporary) != 0)
		accesses_look(accesses, QUESTION_LISTING, path);
}

/* Returns whether it opens the file for writing. */
static bool note_open(struct accesses *accesses, const struct tracee *tracee, const char *path,
		      int flags)
{
	if (flags & O_PATH) {
		accesses_look(accesses, QUESTION_LINK, path);
		accesses_look(accesses, "", path);
		return false;
	}
	if ((flags & O_TMPFILE) == O_TMPFILE)
		return true;
	if ((flags & O_ACCMODE) == O_RDONLY && !(flags & O_CREAT)) {
		note_read(accesses, tracee, path);
		return false;
	}
	if ((flags & O_EXCL) && access(path, F_OK) == 0)
		accesses_look(accesses, "", path);
	else
		accesses_change(accesses, flags & O_TRUNC ? CHANGE_CREATE : CHANGE_OPEN, path);
	return !text_starts_with(path, "/dev/tty");
}

static void note_rename(struct trace_context *context, const struct tracee *tracee,
			const struct rule *rule, char path[PATH_MAX])
{
	accesses_change(context->accesses, CHANGE_MODIFY, path);
	if (read_path(context, tracee, rule, rule->path + 1, path))
		accesses_change(context->accesses, CHANGE_CREATE, path);
}

/* Returns whether the result is wanted. */
static bool note_path(struct trace_context *context, struct tracee *tracee, const struct rule *rule,
		      char path[PATH_MAX])
{
	struct accesses *accesses = context->accesses;
	int flags = rule->flags == NONE ? 0 : (int)tracee->call.arguments[rule->flags];
	struct access *executed;

	switch (rule->action) {
	case OPEN:
		return note_open(accesses, tracee, path, flags);
	case READLINK:
		note_link(accesses, tracee, path);
		return false;
	case STAT:
	case LSTAT:
		if (rule->action == LSTAT || (flags & AT_SYMLINK_NOFOLLOW))
			note_link(accesses, tracee, path);
		note_stat(accesses, tracee, path);
		return false;
	case EXECUTE:
		if ((executed = accesses_read(accesses, path)))
			executed->executed = true;
		return false;
	case LIST:
		note_listing(accesses, path);
		return false;
	case MKDIR:
	case CREATE:
		if (rule->action == MKDIR && access(path, F_OK) == 0)
			break;
		accesses_change(accesses, CHANGE_CREATE, path);
		return true;
	case MODIFY:
	case REMOVE:
		accesses_change(accesses, rule->action == REMOVE ? CHANGE_REMOVE : CHANGE_MODIFY,
				path);
		return false;
	case RENAME:
		note_rename(context, tracee, rule, path);
		return true;
	default:
		context->directory_changed |= rule->action == CHDIR;
	}
	accesses_look(accesses, "", path);
	return false;
}

bool syscall_entered(struct trace_context *context, struct tracee *tracee)
{
	const struct rule *rule = rule_for(tracee->call.number);
	char path[PATH_MAX];

	if (!rule || rule->action == UNTRACEABLE)
		return invocation_refuse(context->accesses->call, BYPASS_TRACING,
					 "it makes system call %ld, which cannot be traced",
					 tracee->call.number);
	if (rule->action >= WRITE)
		return true;
	if (!read_path(context, tracee, rule, 0, path) || !path[0])
		return false;
	return note_path(context, tracee, rule, path);
}

void syscall_executed(struct trace_context *context, const struct tracee *tracee)
{
	struct buf maps = { 0 };
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/maps", tracee->pid);
	if (buf_read_file(&maps, path, MIB) < 0 || !buf_text(&maps))
		lose_track(context);
	for (char *rest = buf_text(&maps), *line; (line = strsep(&rest, "\n"));) {
		const char *file = strchr(line, '/');
		struct access *access = file ? accesses_read(context->accesses, file) : NULL;
		if (access && access->seen.stamp.kind != PATH_FILE)
			invocation_refuse(context->accesses->call, BYPASS_FILE,
					  "%s cannot be found", file);
		if (access)
			access->loaded = true;
	}
	buf_deinit(&maps);
}

/* ---- Writing ---- */

/* RESULT_TAG_STDOUT or _STDERR; or 0 for any other file. Where the two are one, by its number. */
static uint32_t stream_of(const struct trace_context *context, pid_t pid, int fd)
{
	struct stat st;
	bool is[2];

	if (stat(descriptor_path(pid, fd).text, &st) < 0)
		return lose_track(context);
	for (size_t i = 0; i < 2; i++)
		is[i] = st.st_dev == context->streams[i].st_dev &&
			st.st_ino == context->streams[i].st_ino;
	if (is[0] && (!is[1] || fd == STDOUT_FILENO))
		return RESULT_TAG_STDOUT;
	return is[1] ? RESULT_TAG_STDERR : 0;
}

/* The program writes to the caller's own streams, so that a terminal stays one. This copies it. */
static void copy_written(struct trace_context *context, const struct tracee *tracee, uint32_t tag,
			 bool vector)
{
	const uint64_t *arguments = tracee->call.arguments;
	size_t left = (size_t)tracee->call.result;
	struct {
		uint64_t address;
		uint64_t len;
	} piece = { arguments[1], left };
	uint8_t block[PAGE];

	for (uint64_t next = arguments[1]; left; next += sizeof(piece)) {
		if (vector && !read_memory(context, tracee->pid, next, &piece, sizeof(piece)))
			return;
		for (size_t len; piece.len && left;
		     piece.address += len, piece.len -= len, left -= len) {
			len = piece.len < left ? piece.len : left;
			len = len < sizeof(block) ? len : sizeof(block);
			if (!read_memory(context, tracee->pid, piece.address, block, len))
				return;
			accesses_print(context->accesses, tag, span_of(block, len));
		}
	}
}

/* Errors that a program is meant to get over. Those from 512 on are the kernel's own, for a
 * restart. */
static bool is_harmless(int error)
{
	return error == EEXIST || error == EINTR || error == EOPNOTSUPP || error == EXDEV ||
	       error == EINVAL || (error >= 512 && error <= 516);
}

void syscall_returned(struct trace_context *context, const struct tracee *tracee)
{
	const struct syscall *call = &tracee->call;
	struct invocation *invocation = context->accesses->call;
	const struct rule *rule = rule_for(call->number);

	if (rule->action == CONNECT) {
		if (call->result != -ENOENT && call->result != -ECONNREFUSED)
			invocation_refuse(invocation, BYPASS_TRACING,
					  "it talks to another process");
	} else if (call->result < 0 && !is_harmless((int)-call->result)) {
		invocation_refuse(invocation, BYPASS_WORKER_FAILED, "it could not write a file: %s",
				  strerror((int)-call->result));
	} else if (call->result > 0 && rule->action >= WRITE) {
		uint32_t tag = stream_of(context, tracee->pid, (int)call->arguments[rule->fd]);
		if (tag && rule->action == WRITE_OTHERWISE)
			invocation_refuse(invocation, BYPASS_TRACING,
					  "its messages cannot be copied");
		else if (tag)
			copy_written(context, tracee, tag, rule->action == WRITEV);
	}
}
