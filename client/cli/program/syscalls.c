#include "client/cli/program/syscalls.h"

#include "client/cli/program/filter.h"
#include "proto/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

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
			const struct syscall_rule *rule, char path[PATH_MAX])
{
	accesses_change(context->accesses, CHANGE_MODIFY, path);
	if (tracee_read_path(context, tracee, rule, rule->path + 1, path))
		accesses_change(context->accesses, CHANGE_CREATE, path);
}

/* Returns whether the result is wanted. */
static bool note_path(struct trace_context *context, struct tracee *tracee,
		      const struct syscall_rule *rule, char path[PATH_MAX])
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
	const struct syscall_rule *rule = filter_rule_for(tracee->call.number);
	char path[PATH_MAX];

	if (!rule || rule->action == UNTRACEABLE)
		return invocation_refuse(context->accesses->call, BYPASS_TRACING,
					 "it makes system call %ld, which cannot be traced",
					 tracee->call.number);
	if (rule->action >= WRITE)
		return true;
	if (!tracee_read_path(context, tracee, rule, 0, path) || !path[0])
		return false;
	return note_path(context, tracee, rule, path);
}

void syscall_executed(struct trace_context *context, const struct tracee *tracee)
{
	struct buf maps = { 0 };
	char path[48];

	snprintf(path, sizeof(path), "/proc/%d/maps", tracee->pid);
	if (buf_read_file(&maps, path, MIB) < 0 || !buf_text(&maps))
		tracee_lost(context);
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

	if (!tracee_stat_descriptor(context, pid, fd, &st))
		return 0;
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
	uint8_t block[4096];

	for (uint64_t next = arguments[1]; left; next += sizeof(piece)) {
		if (vector &&
		    !tracee_read_memory(context, tracee->pid, next, &piece, sizeof(piece)))
			return;
		for (size_t len; piece.len && left;
		     piece.address += len, piece.len -= len, left -= len) {
			len = piece.len < left ? piece.len : left;
			len = len < sizeof(block) ? len : sizeof(block);
			if (!tracee_read_memory(context, tracee->pid, piece.address, block, len))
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
	const struct syscall_rule *rule = filter_rule_for(call->number);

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
