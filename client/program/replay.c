#include "client/program/replay.h"

#include "client/program/line_table.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int write_and_close(int fd, struct span data)
{
	int r = fd < 0 ? -errno : io_write(fd, data);

	return fd >= 0 && close(fd) < 0 && r == 0 ? -errno : r;
}

/* The file keeps its mode, its other links and whoever has it open. */
static int overwrite(const char *path, mode_t mode, unsigned flags, struct span data)
{
	mode_t mask = umask(0);

	umask(mask);
	int r = write_and_close(open(path, O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOFOLLOW), data);
	if (r < 0)
		return truncate(path, 0) < 0 ? -errno : r;
	if ((flags & RESULT_FILE_EXECUTABLE) && chmod(path, 0777 & (mode | (0111 & ~mask))) < 0)
		return -errno;
	return 0;
}

static int replace(const char *path, unsigned flags, struct span data)
{
	char temporary[PATH_MAX + 32];

	snprintf(temporary, sizeof(temporary), "%s.%d.part", path, getpid());
	int fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
		      flags & RESULT_FILE_EXECUTABLE ? 0777 : 0666);
	int r = write_and_close(fd, data);
	if (r == 0 && rename(temporary, path) < 0)
		r = -errno;
	if (r < 0 && fd >= 0)
		unlink(temporary);
	return r;
}

static int write_file(const char *path, unsigned flags, struct span data)
{
	struct stat st;
	bool exists = lstat(path, &st) == 0;

	if (exists && !S_ISREG(st.st_mode))
		return -EEXIST;
	if (flags & RESULT_FILE_REMOVED)
		return exists && unlink(path) < 0 ? -errno : 0;
	if (exists && (flags & (st.st_size ? RESULT_FILE_OVERWRITES : RESULT_FILE_FILLS_EMPTY)))
		return overwrite(path, st.st_mode, flags, data);
	return replace(path, flags, data);
}

/* The key does not say which of its paths are one file. The tools may refuse such a command. */
static bool overwrites_an_input(struct invocation *call, const struct result *result)
{
	struct reader files = reader_of(result->encoded);
	char path[PATH_MAX];
	struct stat st;

	for (struct result_file file; result_next_file(&files, &file);) {
		const char *name = file.name;
		if (name[0] != '/')
			name = root_map_to_virtual(&call->entry.roots, name);
		if (root_map_to_real(&call->entry.roots, file.name, path) && stat(path, &st) == 0 &&
		    entry_view_has_shown(&call->entry.view, &st, name))
			return !entry_refuse(&call->entry, BYPASS_FILE,
					     "%s is both an input and an output", path);
	}
	return false;
}

static bool replay_files(struct invocation *call, const struct result *result)
{
	struct reader files = reader_of(result->encoded);
	struct result_file file;
	char path[PATH_MAX] = "";
	int r = 0;

	while (r == 0 && result_next_file(&files, &file)) {
		SCOPED(buf) text = { 0 };
		if (file.flags & RESULT_FILE_HAS_LINE_TABLE)
			line_table_reveal(call, file.data, &text);
		else if (file.flags & RESULT_FILE_HAS_ROOTS)
			root_map_reveal(&call->entry.roots, file.data, &text);
		if (text.len)
			file.data = buf_span(&text);
		r = text.failed || !root_map_to_real(&call->entry.roots, file.name, path)
			    ? -EINVAL
			    : write_file(path, file.flags, file.data);
	}
	return r == 0 || entry_refuse(&call->entry, BYPASS_FILE, "%s cannot be written: %s", path,
				      strerror(-r));
}

bool replay_result(struct invocation *call, const struct result *result)
{
	struct reader fields = reader_of(result->encoded);
	struct field field;
	sigset_t all, before;

	if (overwrites_an_input(call, result))
		return false;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	bool written = replay_files(call, result);
	sigprocmask(SIG_SETMASK, &before, NULL);

	while (written && field_next(&fields, &field)) {
		SCOPED(buf) text = { 0 };
		if (field.tag != RESULT_TAG_STDOUT && field.tag != RESULT_TAG_STDERR)
			continue;
		root_map_reveal(&call->entry.roots, field.value, &text);
		io_write(field.tag == RESULT_TAG_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
			 buf_span(&text));
	}
	return written;
}
