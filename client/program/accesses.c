#include "client/program/accesses.h"

#include "client/program/response_file.h"
#include "proto/roots.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Absolute, with "." and ".." folded as text. */
static struct span fold(const struct accesses *accesses, const char *path, char out[PATH_MAX])
{
	size_t len = 0;

	if (path[0] != '/')
		path_fold_into(out, &len, accesses->entry->roots.at->text);
	path_fold_into(out, &len, span_of_text(path));
	return span_of(out, len);
}

const struct written *accesses_written(const struct accesses *accesses, const char *path)
{
	char folded[PATH_MAX];

	return table_get(&accesses->written, fold(accesses, path, folded));
}

static struct written *add_written(struct accesses *accesses, struct written file)
{
	struct arena *arena = &accesses->entry->arena;
	char folded[PATH_MAX];

	file.path = arena_text(arena, file.path);
	struct written *kept = file.path ? ARENA_NEW(arena, file) : NULL;
	if (kept)
		table_put(&accesses->written, arena, fold(accesses, file.path, folded), kept);
	return kept;
}

void accesses_init(struct accesses *accesses, struct invocation *call)
{
	const char *outputs[] = { call->output, call->depfile };

	*accesses = (struct accesses){ .call = call, .entry = &call->entry };
	for (size_t i = 0; i < COUNT_OF(outputs); i++)
		if (outputs[i] && !accesses_written(accesses, outputs[i]))
			add_written(accesses, (struct written){ outputs[i], .existed = true });
}

void accesses_deinit(struct accesses *accesses)
{
	buf_deinit(&accesses->order);
	buf_deinit(&accesses->streams);
}

/* The loader's cache and the time zone differ between containers; what they lead to is traced. */
static bool is_left_out(const char *path)
{
	static const char *const starts[] = { "/proc/",		"/sys/",       "/etc/ld.so.cache",
					      "/etc/localtime", "/dev/null",   "/dev/zero",
					      "/dev/urandom",	"/dev/random", "/dev/tty",
					      "/dev/stdout",	"/dev/stderr", NULL };

	return text_starts_with_any(path, starts);
}

/* These name another file in each process. */
static bool cannot_be_followed(const char *path)
{
	static const char *const starts[] = {
		"/dev/stdin", "/dev/fd/", "/proc/self/fd/", "/proc/self/cwd", "/proc/self/root",
		ROOT_PREFIX,  NULL
	};

	return text_starts_with_any(path, starts);
}

bool path_is_on_path(const char *path)
{
	const char *slash = strrchr(path, '/'), *rest = getenv("PATH");

	for (size_t len; slash && rest && *rest; rest += len + (rest[len] != 0)) {
		size_t bare = len = strcspn(rest, ":");
		while (bare && rest[bare - 1] == '/')
			bare--;
		if (bare && strncmp(path, rest, bare) == 0 && path[bare] == '/' &&
		    path + bare + strspn(path + bare, "/") == slash + 1)
			return true;
	}
	return false;
}

/* A relocatable program looks in its own directory first, whatever PATH says. */
static bool is_beside_program(const struct invocation *call, const char *path)
{
	size_t len = (size_t)(basename(call->path) - call->path);

	return call->entry.compiler->program->relocatable && path + len == basename(path) &&
	       strncmp(path, call->path, len) == 0;
}

static void observe(struct accesses *accesses, const struct access *access, bool whole,
		    struct observation *out)
{
	bool relative = access->path[0] != '/' && question_is_of_path(access->question);
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", access->question,
		 relative ? ROOT_PREFIX "0" ROOT_PADDING "/" : "", access->path);
	entry_view_observe(&accesses->entry->view, path, whole, out);
}

static struct access *add(struct accesses *accesses, struct span key, const char *question)
{
	struct arena *arena = &accesses->entry->arena;
	struct access *access = arena_array(arena, 1, sizeof(*access));
	const char *kept = table_put(&accesses->by_path, arena, key, access);

	if (!kept)
		return NULL;
	*access = (struct access){ .question = question, .path = kept + strlen(question) };
	observe(accesses, access, false, &access->seen);
	buf_append(&accesses->order, &access, sizeof(struct access *));
	arena->failed |= accesses->order.failed;
	return access;
}

struct access *accesses_look(struct accesses *accesses, const char *question, const char *path)
{
	char text[2 * PATH_MAX];
	struct span key = span_of(text, (size_t)(stpcpy(stpcpy(text, question), path) - text));
	struct access *access = table_get(&accesses->by_path, key);

	if (access)
		return access;
	if (!*path || is_left_out(path) ||
	    (question_is_of_path(question) && accesses_written(accesses, path)))
		return NULL;
	/* PATH is not in the key: it differs between shells and venvs that find the same tools. */
	if (!*question && path_is_on_path(path) && !is_beside_program(accesses->call, path))
		accesses_look(accesses, QUESTION_PROGRAM, basename(path));
	return add(accesses, key, question);
}

struct access *accesses_read(struct accesses *accesses, const char *path)
{
	struct invocation *call = accesses->call;
	const struct written *own = accesses_written(accesses, path);
	struct observation now;

	if (cannot_be_followed(path) || (own && !own->touched))
		entry_refuse(&call->entry, BYPASS_FILE, "it reads %s", path);
	accesses->cannot_be_repeated |= cannot_be_followed(path);
	if (own || response_file_check(call, path))
		return NULL;
	size_t known = accesses_count(accesses);
	struct access *access = accesses_look(accesses, "", path);
	if (!access)
		return NULL;
	accesses->cannot_be_repeated |= access->seen.stamp.kind == PATH_ODD;

	bool first = !access->reads++, just_seen = accesses_count(accesses) > known;
	bool needs_digest = first && access->seen.stamp.kind == PATH_FILE &&
			    stamp_is_recent(&access->seen.stamp);
	if (just_seen && !needs_digest)
		return access;
	observe(accesses, access, needs_digest, &now);
	if (!observation_equal(&access->seen, &now))
		entry_refuse(&call->entry, BYPASS_FILE, "%s changed during the compile", path);
	else if (needs_digest)
		access->seen = now;
	return access;
}

struct written *accesses_change(struct accesses *accesses, enum change change, const char *path)
{
	struct written *own = (struct written *)accesses_written(accesses, path);
	struct stat st;

	if (is_left_out(path) && !cannot_be_followed(path))
		return NULL;
	bool exists = lstat(path, &st) == 0, first = !own || !own->touched;
	if (first && exists && (change == CHANGE_OPEN || change == CHANGE_MODIFY)) {
		entry_refuse(accesses->entry, BYPASS_FILE, "it changes %s", path);
		return NULL;
	}
	if (!own && !exists && (change == CHANGE_MODIFY || change == CHANGE_REMOVE))
		return NULL;
	if (!own && !(own = add_written(accesses, (struct written){ path, .existed = exists })))
		return NULL;
	if (first) {
		own->touched = true;
		own->was_executable = exists && (st.st_mode & S_IXUSR);
		own->exclusive = change == CHANGE_OPEN_EXCLUSIVE;
		own->appended = change == CHANGE_OPEN;
	}
	own->replaced |= change == CHANGE_REMOVE || change == CHANGE_RENAME_TO;
	return own;
}

void accesses_print(struct accesses *accesses, uint32_t tag, struct span bytes)
{
	struct buf *streams = &accesses->streams;

	if (tag != accesses->last_stream_tag)
		accesses->last_stream = field_open(streams, tag);
	accesses->last_stream_tag = tag;
	buf_append(streams, bytes.data, bytes.len);
	field_close(streams, accesses->last_stream);
}

void accesses_release_streams(struct accesses *accesses)
{
	struct reader fields = reader_of(buf_span(&accesses->streams));
	struct field field;

	while (!accesses->streams_released && field_next(&fields, &field))
		io_write(field.tag == RESULT_TAG_STDOUT ? STDOUT_FILENO : STDERR_FILENO,
			 field.value);
	accesses->streams_released = true;
}

void accesses_remove_new_files(const struct accesses *accesses)
{
	size_t cursor = 0;

	for (const struct written *file; (file = table_next(&accesses->written, &cursor));)
		if (!file->existed)
			unlink(file->path);
}
