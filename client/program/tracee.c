#include "client/program/tracee.h"

#include "proto/limits.h"
#include "proto/util/path.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <unistd.h>

/* It divides the size of a page, so a read never reaches into one that the text does not. */
#define TEXT_STEP 256

bool tracee_read_call(pid_t pid, struct syscall *call)
{
	struct user_regs_struct r;
	struct iovec registers = { &r, sizeof(r) };

	if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers) < 0)
		return false;
	if (registers.iov_len == sizeof(r))
		*call = abi_call_in(&r);
	else
		*call = (struct syscall){ .number = NR_FOREIGN };
	return true;
}

bool tracee_skip_call(pid_t pid, int64_t result)
{
	struct user_regs_struct r;
	struct iovec registers = { &r, sizeof(r) };

	if (ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &registers) < 0)
		return false;
	return abi_skip_call(pid, &r, result) &&
	       ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &registers) == 0;
}

static pid_t number_after(const char *status, const char *label)
{
	const char *found = status ? strstr(status, label) : NULL;

	return found ? (pid_t)strtol(found + strlen(label), NULL, 10) : 0;
}

pid_t tracee_creator(pid_t pid)
{
	SCOPED(buf) status = { 0 };
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/status", pid);
	buf_read_file(&status, path, MIB);
	pid_t creator = number_after(buf_text(&status), "\nTgid:");
	if (creator == pid)
		creator = number_after(buf_text(&status), "\nPPid:");
	return creator;
}

bool tracee_lost(const struct trace_context *context)
{
	return context && entry_refuse(context->entry, BYPASS_TRACING,
				       "a process cannot be looked into: %s", strerror(errno));
}

bool tracee_read_memory(const struct trace_context *context, pid_t pid, uint64_t address, void *out,
			size_t len)
{
	struct iovec ours = { out, len }, theirs = { (void *)(uintptr_t)address, len };

	if (process_vm_readv(pid, &ours, 1, &theirs, 1, 0) == (ssize_t)len)
		return true;
	/* Older gVisors and some seccomp profiles allow only this, which is a call for each word.
	 */
	for (size_t at = 0, taken; at < len; at += taken) {
		size_t skipped = (address + at) % sizeof(long);
		errno = 0;
		long word = ptrace(PTRACE_PEEKDATA, pid, address + at - skipped, NULL);
		if (errno)
			return tracee_lost(context);
		taken = sizeof(word) - skipped < len - at ? sizeof(word) - skipped : len - at;
		memcpy((char *)out + at, (char *)&word + skipped, taken);
	}
	return true;
}

bool tracee_read_text(const struct trace_context *context, pid_t pid, uint64_t address,
		      char text[PATH_MAX])
{
	text[0] = 0;
	for (size_t at = 0, len; address; at += len) {
		len = TEXT_STEP - (address + at) % TEXT_STEP;
		if (at + len > PATH_MAX) {
			errno = ENAMETOOLONG;
			return tracee_lost(context);
		}
		if (!tracee_read_memory(context, pid, address + at, text + at, len))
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

bool tracee_read_path(const struct trace_context *context, const struct tracee *tracee,
		      const struct syscall_rule *rule, int shift, char path[PATH_MAX])
{
	const uint64_t *arguments = tracee->call.arguments + shift;
	int fd = rule->fd == NONE ? AT_FDCWD : (int)arguments[rule->fd];
	char dir[PATH_MAX] = "", name[PATH_MAX];

	if (!tracee_read_text(context, tracee->pid, rule->path == NONE ? 0 : arguments[rule->path],
			      path))
		return false;
	if (path[0] == '/' || (fd == AT_FDCWD && (!context->directory_changed || !path[0])))
		return true;
	if (readlink(descriptor_path(tracee->pid, fd).text, dir, sizeof(dir) - 1) < 0)
		return tracee_lost(context);
	if (dir[0] != '/')
		return false; /* a pipe or a socket */
	if (path[0] && span_equal(span_of_text(dir), context->entry->roots.at->text))
		return true;
	/* Where that directory is may follow from ours. */
	if (path[0])
		context->entry->roots.at->embedded = true;
	stpcpy(name, path);
	stpcpy(path, dir);
	return !name[0] || path_join(path, dir, name) == 0;
}

bool tracee_stat_descriptor(const struct trace_context *context, pid_t pid, int fd, struct stat *st)
{
	return stat(descriptor_path(pid, fd).text, st) == 0 || tracee_lost(context);
}
