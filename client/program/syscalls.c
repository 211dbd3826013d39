#include "client/program/syscalls.h"

#include "client/program/embedded.h"
#include "client/program/filter.h"
#include "client/program/wrappers.h"
#include "client/tracee/hooks.h"
#include "client/util/processor.h"
#include "compiler/program.h"
#include "compiler/tools.h"
#include "proto/limits.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STREAMS_MAX (64 * MIB)

/* ---- Looking and reading ---- */

static void note_link(struct accesses *accesses, struct tracee *tracee, const char *path)
{
	tracee->last_link = accesses_look(accesses, QUESTION_LINK, path);
}

/*
 * A tool that resolves a path a link at a time then opens it under a name that does not show which
 * root it came by. client/tracee/hooks.c keeps the usual ones from doing so.
 */
static void note_read(struct accesses *accesses, const struct tracee *tracee, const char *path,
		      int flags)
{
	struct access *access = accesses_read(accesses, path);

	if (tracee->is_wrapper)
		wrappers_note_read(accesses, path);
	if (access) {
		access->by_wrapper |= tracee->is_wrapper;
		access->by_assembler |= tracee->traits & TOOL_ASSEMBLES;
		access->linker_reads += (tracee->traits & TOOL_LINKS) && !(flags & O_CLOEXEC);
	}
	accesses->depends_on_processor |= processor_is_shown_by(path);
	accesses->roots_are_unknown |=
		tracee->last_link && strcmp(tracee->last_link->path, path) == 0;
}

/* What a wrapper does about an output that is there already cannot be learnt from one run. */
static struct access *note_look(struct accesses *accesses, const struct tracee *tracee,
				const char *path)
{
	const struct written *own = tracee->is_wrapper ? accesses_written(accesses, path) : NULL;

	if (own && !own->touched)
		entry_refuse(accesses->entry, BYPASS_FILE, "a wrapper looks at its output %s",
			     path);
	if (strcmp(path, CLOCK_MARK) == 0 &&
	    (tracee->is_wrapper || (tracee->traits & TOOL_PREPROCESSES)))
		entry_refuse(accesses->entry, BYPASS_CLOCK, "it uses the date or the time");
	return accesses_look(accesses, "", path);
}

static void note_stat(struct accesses *accesses, const struct tracee *tracee, const char *path)
{
	const struct invocation *call = accesses->call;
	const struct access *access = note_look(accesses, tracee, path);
	bool is_input =
		!call->entry.compiler->program->inputs && strcmp(path, call->first_input) == 0;

	if (access && access->seen.stamp.kind == PATH_FILE && !is_input &&
	    (tracee->traits & TOOL_RECORDS_FILE_TIMES))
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
		note_read(accesses, tracee, path, flags);
		return false;
	}
	if ((flags & O_EXCL) && access(path, F_OK) == 0) {
		accesses_look(accesses, "", path);
	} else if (flags & O_EXCL) {
		accesses_change(accesses, CHANGE_OPEN_EXCLUSIVE, path);
	} else {
		struct written *file = accesses_change(
			accesses, flags & O_TRUNC ? CHANGE_CREATE : CHANGE_OPEN, path);
		if (file && (tracee->traits & TOOL_KEEPS_EMPTY_OUTPUT))
			file->replaced_unless_empty = true;
	}
	return !text_starts_with(path, "/dev/tty");
}

static void note_rename(struct trace_context *context, const struct tracee *tracee,
			const struct syscall_rule *rule, char path[PATH_MAX])
{
	accesses_change(context->accesses, CHANGE_MODIFY, path);
	if (tracee_read_path(context, tracee, rule, rule->path + 1, path))
		accesses_change(context->accesses, CHANGE_RENAME_TO, path);
}

/* Returns whether the result is wanted. */
static bool note_path(struct trace_context *context, struct tracee *tracee,
		      const struct syscall_rule *rule, char path[PATH_MAX])
{
	struct accesses *accesses = context->accesses;
	int flags = rule->flags == NONE ? 0 : (int)tracee->call.arguments[rule->flags];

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
		wrappers_note_privilege(accesses, path);
		tracee->executed = accesses_read(accesses, path);
		if (tracee->executed)
			tracee->executed->executed = true;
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
		if (tracee->is_wrapper)
			entry_refuse(accesses->entry, BYPASS_FILE, "a wrapper changes %s", path);
		accesses_change(accesses, CHANGE_MODIFY, path);
		return false;
	case REMOVE:
		if (program_file_is_temporary(path))
			embedded_scan_intermediate(accesses, path);
		accesses_change(accesses, CHANGE_REMOVE, path);
		return false;
	case RENAME:
		note_rename(context, tracee, rule, path);
		return true;
	default:
		context->directory_changed |= rule->action == CHDIR;
	}
	note_look(accesses, tracee, path);
	return false;
}

void syscall_executed(struct trace_context *context, struct tracee *tracee)
{
	SCOPED(buf) maps = { 0 };
	char path[48];

	wrappers_note_exec(context, tracee);
	if (tracee->executed)
		tracee->executed->by_wrapper |= tracee->is_wrapper;
	snprintf(path, sizeof(path), "/proc/%d/maps", tracee->pid);
	if (buf_read_file(&maps, path, MIB) < 0 || !buf_text(&maps))
		tracee_lost(context);
	for (char *rest = buf_text(&maps), *line; (line = strsep(&rest, "\n"));) {
		const char *file = strchr(line, '/');
		struct access *access = file ? accesses_read(context->accesses, file) : NULL;
		if (access && access->seen.stamp.kind != PATH_FILE)
			entry_refuse(context->entry, BYPASS_FILE, "%s cannot be found", file);
		if (access)
			access->loaded = true;
	}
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

/* Appends what a write or a writev is given. */
static bool read_written(const struct trace_context *context, const struct tracee *tracee,
			 bool vector, struct buf *out)
{
	const uint64_t *arguments = tracee->call.arguments;
	uint64_t piece[2] = { arguments[1], arguments[2] }; /* an address and a length */

	for (uint64_t i = 0; i < (vector ? arguments[2] : 1); i++) {
		if (vector &&
		    !tracee_read_memory(context, tracee->pid, arguments[1] + i * sizeof(piece),
					piece, sizeof(piece)))
			return false;
		if (piece[1] > STREAMS_MAX ||
		    out->len + context->accesses->streams.len > STREAMS_MAX)
			return entry_refuse(context->entry, BYPASS_LIMIT, "it prints over 64 MiB");
		uint8_t *room = buf_reserve(out, piece[1]);
		if (!room || !tracee_read_memory(context, tracee->pid, piece[0], room, piece[1]))
			return false;
		out->len += piece[1];
	}
	return true;
}

/*
 * The program has the caller's own streams, so that a terminal stays one. A write to them is copied
 * and skipped. Returns false if the call is to be made.
 */
static bool hold_back(struct trace_context *context, const struct tracee *tracee,
		      const struct syscall_rule *rule)
{
	struct accesses *accesses = context->accesses;
	uint32_t tag =
		accesses->streams_released
			? 0
			: stream_of(context, tracee->pid, (int)tracee->call.arguments[rule->fd]);
	SCOPED(buf) text = { 0 };

	if (!tag)
		return false;
	bool held = rule->action != WRITE_OTHERWISE &&
		    read_written(context, tracee, rule->action == WRITEV, &text) &&
		    buf_reserve(&accesses->streams, text.len + FIELD_HEADER_SIZE) &&
		    tracee_skip_call(tracee->pid, (int64_t)text.len);
	if (held) {
		accesses_print(accesses, tag, buf_span(&text));
	} else {
		entry_refuse(accesses->entry, BYPASS_TRACING, "its messages cannot be copied");
		accesses_release_streams(accesses);
	}
	return held;
}

bool syscall_entered(struct trace_context *context, struct tracee *tracee)
{
	const struct syscall_rule *rule = filter_rule_for(tracee->call.number);
	char path[PATH_MAX];

	if (!rule || rule->action == UNTRACEABLE)
		return entry_refuse(context->entry, BYPASS_TRACING,
				    "it makes system call %ld, which cannot be traced",
				    tracee->call.number);
	if (rule->action == TRACE) {
		context->accesses->hindered = true;
		return entry_refuse(context->entry, BYPASS_TRACING, "it uses ptrace itself");
	}
	if (rule->action >= WRITE)
		return rule->action == CONNECT || !hold_back(context, tracee, rule);
	if (!tracee_read_path(context, tracee, rule, 0, path) || !path[0])
		return false;
	return note_path(context, tracee, rule, path);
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
			entry_refuse(&invocation->entry, BYPASS_TRACING,
				     "it talks to another process");
	} else if (call->result < 0 && !is_harmless((int)-call->result)) {
		entry_refuse(&invocation->entry, BYPASS_WORKER_FAILED,
			     "it could not write a file: %s", strerror((int)-call->result));
	}
}
