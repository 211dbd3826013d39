#include "client/program/snapshot.h"

#include "client/cache/recorder.h"
#include "client/program/questions.h"
#include "client/program/response_file.h"
#include "client/program/variables.h"
#include "client/util/crypto.h"
#include "compiler/program.h"
#include "proto/limits.h"
#include "proto/roots.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40

/* How much of a regular file is kept. */
enum depth {
	KEEP_STAMP, /* its size and time, since it was only looked at */
	KEEP_TEXT, /* its contents, unless it is binary */
	KEEP_INSTALLED, /* likewise, for a machine that has no file there */
	KEEP_ALL,
};

struct snapshot {
	struct invocation *call;
	const char *spool;
	struct buf out;
	struct table noted; /* paths */
	struct table prefixes; /* the directories whose bin/ has one of the tools */
};

/* ---- Files ---- */

/* Returns false if the file is to come from the disk. */
static bool put_contents(struct snapshot *snapshot, const char *path, enum depth depth,
			 struct buf *fields)
{
	uint8_t digest[DIGEST_SIZE];
	struct span contents = span_of("", 0);

	if (depth == KEEP_STAMP)
		return true;
	bool kept = io_map_file(path, &contents) == 0 && contents.len <= LIMIT_RESULT &&
		    (depth == KEEP_ALL || !program_file_is_binary(contents));
	if (kept) {
		sha256_of(digest, contents);
		recorder_add_file(snapshot->spool, digest, contents);
		field_put(fields, FILE_TAG_DIGEST, span_of(digest, DIGEST_SIZE));
		field_put_number(fields, FILE_TAG_INSTALLED, depth == KEEP_INSTALLED);
	}
	io_unmap(contents);
	return kept;
}

/* What leads to a path comes before it: its directory, and a link's target. */
static void put_path(struct snapshot *snapshot, const char *path, enum depth depth, int links)
{
	struct arena *arena = &snapshot->call->entry.arena;
	SCOPED(buf) fields = { 0 };
	struct stat st;

	if (links > LINKS_MAX || strcmp(path, "/") == 0 || text_starts_with(path, "/proc/") ||
	    !table_put(&snapshot->noted, arena, span_of_text(path), snapshot) ||
	    lstat(path, &st) < 0)
		return;
	char *dir = arena_text(arena, path), target[PATH_MAX] = "";
	if (!dir)
		return;
	path_strip_last(dir);
	put_path(snapshot, dir, KEEP_STAMP, links);
	if (S_ISLNK(st.st_mode) && readlink(path, target, sizeof(target) - 1) > 0) {
		put_path(snapshot,
			 arena_printf(arena, "%s%s%s", target[0] == '/' ? "" : dir,
				      target[0] == '/' ? "" : "/", target),
			 depth, links + 1);
		field_put_text(&fields, FILE_TAG_TARGET, target);
	} else if (S_ISREG(st.st_mode) && put_contents(snapshot, path, depth, &fields)) {
		field_put_number(&fields, FILE_TAG_SIZE, (uint64_t)st.st_size);
		field_put_number(&fields, FILE_TAG_TIME, (uint64_t)st.st_mtime);
	} else if (!S_ISDIR(st.st_mode)) {
		return;
	}
	field_put_text(&fields, FILE_TAG_PATH, path);
	field_put_number(&fields, FILE_TAG_MODE, st.st_mode);
	field_put(&snapshot->out, COMMAND_TAG_FILE, buf_span(&fields));
	snapshot->out.failed |= fields.failed;
}

static void put_file(struct snapshot *snapshot, const char *path, enum depth depth)
{
	char absolute[PATH_MAX];

	if (path && *path && path_absolute(absolute, path) == 0)
		put_path(snapshot, absolute, depth, 0);
}

static bool is_left_out(const struct root_map *roots, const char *virtual)
{
	struct root_name name = root_name_parse_text(virtual);

	if (name.len)
		return name.index >= roots->count || roots->at[name.index].vendor ||
		       roots->at[name.index].kind == ROOT_OUTPUT;
	for (const char *const *dir = system_directories; *dir; dir++)
		if (path_is_within(virtual, span_of_text(*dir)))
			return tools_may_look_in(virtual + strlen(*dir));
	return false;
}

static void find_prefixes(struct snapshot *snapshot, const struct trace *trace)
{
	for (size_t i = 0; i < trace->count; i++) {
		const char *path = trace->steps[i].path, *bin = strstr(path, "/bin/");
		if (trace->steps[i].kind == PATH_FILE && bin && !root_name_parse_text(path).len)
			table_put(&snapshot->prefixes, &snapshot->call->entry.arena,
				  span_of(path, (size_t)(bin - path)), snapshot);
	}
}

/* A program writes its generated files anew, but will find an installed one as its image has it. */
static enum depth depth_of(const struct snapshot *snapshot, const struct trace_step *step,
			   const char *real)
{
	if (step->kind != PATH_FILE)
		return KEEP_STAMP;
	for (const char *slash = step->path; (slash = strchr(slash + 1, '/'));)
		if (table_get(&snapshot->prefixes,
			      span_of(step->path, (size_t)(slash - step->path))))
			return KEEP_INSTALLED;
	return strstr(real, "-packages/") ? KEEP_INSTALLED : KEEP_TEXT;
}

static void put_steps(struct snapshot *snapshot, const struct trace *trace, enum path_kind kind)
{
	const struct root_map *roots = &snapshot->call->entry.roots;
	char real[PATH_MAX];

	for (size_t i = 0; i < trace->count; i++) {
		const char *path = trace->steps[i].path;
		if (text_starts_with(path, QUESTION_INTERFACE))
			path += strlen(QUESTION_INTERFACE);
		if (trace->steps[i].kind == kind && path[0] == '/' && !is_left_out(roots, path) &&
		    root_map_to_real(roots, path, real))
			put_file(snapshot, real, depth_of(snapshot, &trace->steps[i], real));
	}
}

/* A file is kept as deeply as it is first met, so those that were read come first. */
static void put_files(struct snapshot *snapshot, const struct trace *trace)
{
	struct invocation *call = snapshot->call;
	const struct root_map *roots = &call->entry.roots;
	const char *outputs[] = { call->output, call->depfile };
	char dir[PATH_MAX];

	for (size_t i = 0; i < call->entry.request.item_count; i++)
		put_file(snapshot, call->inputs[i], KEEP_ALL);
	for (const struct response_file *file = call->response_files; file; file = file->next)
		put_file(snapshot, file->path, KEEP_ALL);
	find_prefixes(snapshot, trace);
	put_steps(snapshot, trace, PATH_FILE);
	put_steps(snapshot, trace, PATH_UNREAD);
	put_steps(snapshot, trace, PATH_DIRECTORY);
	for (size_t i = 0; i < roots->count; i++)
		if (roots->at[i].kind == ROOT_DIRECTORY && !roots->at[i].vendor)
			put_file(snapshot, (const char *)roots->at[i].text.data, KEEP_STAMP);
	for (size_t i = 0; i < COUNT_OF(outputs); i++) {
		snprintf(dir, sizeof(dir), "%s", outputs[i] ? outputs[i] : "");
		path_strip_last(dir);
		put_file(snapshot, dir, KEEP_STAMP);
	}
	put_file(snapshot, call->output_dir, KEEP_STAMP);
	put_file(snapshot, temporary_dir(), KEEP_STAMP);
	put_file(snapshot, getenv("PWD"), KEEP_STAMP);
	/* The key says which of these exist, and a driver's does only where there is a GPU. */
	for (char *rest = arena_text(&call->entry.arena, getenv("LD_LIBRARY_PATH")); rest;)
		put_file(snapshot, strsep(&rest, ":"), KEEP_STAMP);
}

/* ---- Variables ---- */

static void put_condition(struct snapshot *snapshot, const char *question)
{
	uint8_t digest[DIGEST_SIZE];

	question_answer(&snapshot->call->entry.view, question, digest);
	size_t opened = field_open(&snapshot->out, COMMAND_TAG_CONDITION);
	buf_append(&snapshot->out, digest, DIGEST_SIZE);
	buf_append(&snapshot->out, question, strlen(question) + 1);
	field_close(&snapshot->out, opened);
}

static void put_variables(struct snapshot *snapshot, const struct trace *trace)
{
	struct arena *arena = &snapshot->call->entry.arena;
	size_t count;
	const char **all = variables_sorted(arena, variable_is_recorded, &count);

	for (size_t i = 0; i < count; i++) {
		const char *name = arena_printf(arena, "%.*s", (int)strcspn(all[i], "="), all[i]);
		bool secret = variable_may_be_secret(name);
		field_put_text(&snapshot->out, COMMAND_TAG_VARIABLE, secret ? name : all[i]);
		if (secret)
			put_condition(snapshot, arena_printf(arena, QUESTION_VARIABLE "%s", name));
	}
	for (size_t i = 0; i < trace->count; i++)
		if (question_is_of_process(trace->steps[i].path))
			put_condition(snapshot, trace->steps[i].path);
}

void snapshot_write(struct invocation *call, const char *spool)
{
	struct entry *entry = &call->entry;
	struct snapshot snapshot = { .call = call, .spool = spool };
	struct buf *out = &snapshot.out;
	SCOPED(trace) trace = { 0 };

	if (recorder_has_entry(spool, entry->served.entry))
		return;
	out->failed = trace_decode(&trace, entry->served.trace) < 0;
	field_put_text(out, COMMAND_TAG_PROGRAM, call->path);
	for (char *const *argument = call->argv; *argument; argument++)
		field_put_text(out, COMMAND_TAG_ARGUMENT, *argument);
	field_put_terminated(out, COMMAND_TAG_CWD, entry->roots.at->text);
	field_put_number(out, COMMAND_TAG_MICROS, entry->served.result.micros);
	field_put_number(out, COMMAND_TAG_STATUS, (uint64_t)entry->served.result.status);
	put_variables(&snapshot, &trace);
	/* A command that failed is not run again. */
	if (!entry->served.result.status)
		put_files(&snapshot, &trace);
	out->failed |= entry->arena.failed;
	recorder_add_entry(spool, entry->compiler, entry->name, entry->served.entry, out, false);
	buf_deinit(out);
}
