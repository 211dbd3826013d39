/* An allocation cannot fail here: guards.c ends the job instead. */
#include "daemon/worker/files.h"

#include "proto/worker.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/prefetch.h"
#include "proto/util/arena.h"
#include "proto/limits.h"
#include "proto/util/path.h"
#include "proto/util/table.h"
#include "compiler/compiler.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BATCH_MAX 96
/* Guessing stops once this much has been read and not used. */
#define WASTED_MAX (16 * MIB)

static struct {
	pthread_mutex_t lock; /* -split-compile runs threads */
	struct stream *daemon;
	const struct request *request;
	const char *program; /* its base name */
	struct arena arena;
	struct table by_path;
	struct table given_names; /* base names of the program and its in-memory headers */
	struct buf inodes; /* a uint32_t for each of the daemon's numbers */
	uint32_t inode_count;
	uint32_t inherited_inodes;
	struct table inherited_names; /* by folded path */
	struct table aliased; /* inodes that have several of those */
	struct buf guesses; /* a stack of struct file pointers */
	size_t guessed_bytes;
	size_t wasted;
	struct buf out; /* frames that have not been sent yet */
	uint64_t seed;
	bool saw_open;
} files = { .lock = PTHREAD_MUTEX_INITIALIZER };

static bool is_given_name(const char *path)
{
	return table_get(&files.given_names, span_of_text(basename(path))) != NULL;
}

static void add_given_name(const char *path)
{
	if (!is_given_name(path))
		table_add(&files.given_names, span_of_text(basename(path)), &files);
}

static struct file *add_file(const char *path)
{
	size_t len = strlen(path);
	struct file *file = arena_array(&files.arena, 1, sizeof(*file) + len + 1);

	memcpy(file->path, path, len + 1);
	table_add(&files.by_path, span_of(file->path, len), file);
	return file;
}

static void propose(const char *path)
{
	size_t cost = strlen(path) + GUESS_OVERHEAD;

	if (files.guessed_bytes + cost > GUESSED_BYTES_MAX || is_given_name(path) ||
	    table_get(&files.by_path, span_of_text(path)))
		return;
	struct file *file = add_file(path);
	files.guessed_bytes += cost;
	buf_append(&files.guesses, &file, sizeof(struct file *));
}

static void flush(void)
{
	if (stream_send(files.daemon, &files.out) < 0)
		_exit(EXIT_FAILURE);
	files.out.len = 0;
}

/* Fills the batch from the top of the stack of guesses, which keeps them until they are answered.
 */
static size_t add_guesses(struct file **batch)
{
	struct file **stack = (struct file **)files.guesses.data;
	size_t depth = files.guesses.len / sizeof(struct file *), count = 1;

	while (depth && stack[depth - 1]->kind)
		depth--;
	files.guesses.len = depth * sizeof(struct file *);
	for (size_t looked = 0; depth-- && count < BATCH_MAX && looked < (size_t)4 * BATCH_MAX &&
				files.wasted < WASTED_MAX;
	     looked++)
		if (!stack[depth]->kind && stack[depth] != batch[0])
			batch[count++] = stack[depth];
	return count;
}

static void take_answer(struct file *file, struct span answer, bool read)
{
	struct span contents;
	struct stamp stamp;

	if (!stamp_split(answer, &stamp, &contents))
		_exit(EXIT_FAILURE);
	file->kind = (enum path_kind)stamp.kind;
	if (file->inherited && (file->kind != PATH_FILE || file->digest != stamp.mount))
		job_abort(FAILURE_UNCACHEABLE, "a header changed during the compile");
	file->inode = stamp.inode;
	file->size = stamp.size;
	file->digest = stamp.mount;
	if (read && file->kind == PATH_FILE)
		file->contents = span_of(arena_copy(&files.arena, contents), contents.len);
	files.wasted += contents.len;
}

static void fetch_file(struct file *wanted, bool read)
{
	struct file *batch[BATCH_MAX] = { wanted };
	size_t count = read ? add_guesses(batch) : 1;
	struct field reply, answer;

	size_t frame = field_open(&files.out, read ? MSG_READ : MSG_STAT);
	for (size_t i = 0; i < count; i++)
		field_put_text(&files.out, TAG_PATH, batch[i]->path);
	field_close(&files.out, frame);
	flush();
	if (stream_receive(files.daemon, &reply) < 0)
		_exit(EXIT_FAILURE);

	struct reader answers = reader_of(reply.value);
	for (size_t i = 0; i < count && field_next(&answers, &answer); i++)
		take_answer(batch[i], answer.value, read);
}

/* The daemon must hear of a file's contents before the compiler sees them; the rest can wait. */
static void report_use(const struct file *file)
{
	size_t frame = field_open(&files.out, MSG_USED);

	field_put_text(&files.out, TAG_PATH, file->path);
	field_close(&files.out, frame);
	if (file->contents.data)
		flush();
}

/* The daemon's numbers count guesses too. The compiler gets ones that follow from the trace. */
static void enter_in_trace(struct file *file)
{
	static const uint32_t none;

	while (files.inodes.len <= file->inode * sizeof(none))
		buf_append(&files.inodes, &none, sizeof(none));
	uint32_t *inode = (uint32_t *)files.inodes.data + file->inode;
	if (file->inode && !*inode)
		*inode = ++files.inode_count;
	file->inode = *inode;
	file->traced = true;
}

/* Makes the path absolute, drops "." and cancels "..", all as text. */
static struct span fold(const char *path)
{
	const char *parts[] = { *path == '/' ? "" : files.request->cwd, path };
	char *folded = arena_array(&files.arena, strlen(parts[0]) + strlen(path) + 2, 1);
	size_t len = 0;

	for (size_t i = 0; i < COUNT_OF(parts); i++)
		path_fold_into(folded, &len, span_of_text(parts[i]));
	return span_of(folded, len);
}

static struct span inode_key(const struct file *file)
{
	return span_of(&file->inode, sizeof(file->inode));
}

/*
 * A plain compile knows a file with #pragma once by its inode, but precompiled headers know it by
 * its folded path. The two agree only where a file has one such path, and the path one file.
 * Returns whether the precompiled headers know that file by that name.
 */
static bool is_inherited_name(const struct file *file)
{
	const struct file *first = table_get(&files.inherited_names, fold(file->path));

	if (first && first->inode != file->inode)
		job_abort(FAILURE_UNCACHEABLE, "two headers have one name");
	return first != NULL;
}

static void inherit_name(struct file *file, bool is_new)
{
	if (is_inherited_name(file))
		return;
	table_add(&files.inherited_names, fold(file->path), file);
	if (!is_new && !table_get(&files.aliased, inode_key(file)))
		table_add(&files.aliased, inode_key(file), file);
}

static void check_name(const struct file *file, bool opening)
{
	bool known = is_inherited_name(file) && !table_get(&files.aliased, inode_key(file));

	if (opening && !known && file->inode <= files.inherited_inodes)
		job_abort(FAILURE_UNCACHEABLE, "a header has two names");
}

static void add_to_seed(const struct file *file)
{
	files.seed = files.seed * 0x9E3779B97F4A7C15 + file->digest;
}

static void trace(struct file *file, bool opening)
{
	/*
	 * A stat is nearly always followed by an open, so it fetches the contents at once. The
	 * exceptions are the names of texts that the request itself holds, which NVRTC only looks
	 * at. A guess that came back odd is asked again, for the client to say what is wrong.
	 */
	if (file->traced || !file->kind || file->kind == PATH_ODD)
		fetch_file(file, opening || !is_given_name(file->path));
	else
		report_use(file);
	enter_in_trace(file);
	if (file->kind == PATH_FILE && file->inode <= files.inherited_inodes &&
	    !strcmp(basename(file->path), files.program))
		job_abort(FAILURE_UNCACHEABLE, "the program is one of its own headers");
	if (!file->contents.data)
		return;
	files.wasted -= file->contents.len;
	if (!file->inherited)
		add_to_seed(file);
	prefetch_includes(file->path, file->contents, propose);
}

/* Leaves all as if the compiler had just looked those paths up. */
static void inherit(struct span steps)
{
	struct reader reader = reader_of(steps);
	struct field path, answer;

	while (field_next(&reader, &path) && field_next(&reader, &answer)) {
		const char *text = field_text(&reader, &path);
		struct file *file = table_get(&files.by_path, span_of_text(text));
		/* NVRTC would have found the program's text under that name. */
		if (!strcmp(basename(text), files.program))
			job_abort(FAILURE_UNCACHEABLE,
				  "the program is named as one of its headers");
		if (!file)
			file = add_file(text);
		take_answer(file, answer.value, false);
		uint32_t inodes_before = files.inode_count;
		enter_in_trace(file);
		if (file->kind == PATH_FILE)
			inherit_name(file, file->inode > inodes_before);
		file->inherited = file->digest != 0;
		if (file->inherited)
			add_to_seed(file);
	}
	files.inherited_inodes = files.inode_count;
	files.saw_open = steps.len != 0;
}

void files_begin(struct stream *daemon, const struct request *request, uint64_t seed,
		 struct span inherited)
{
	const char *name = request->name ? request->name : "default_program";

	files.daemon = daemon;
	files.request = request;
	files.program = basename(name);
	files.seed = seed;
	if (!request_type(request)->has_source)
		return;
	add_given_name(name);
	for (size_t i = 0; i < request->item_count; i++)
		add_given_name(request->items[i].name);
	inherit(inherited);
	prefetch_begin(request);
	prefetch_includes(name, span_of_text(request->source), propose);
}

/* The name that stands in for a program's is nobody's file. */
static bool is_stand_in(const char *base)
{
	return !strcmp(base, PREFIX_PROGRAM) && !strcmp(base, files.program);
}

static bool is_built_in(const char *base)
{
	const char *const *each = compiler_for(files.request->kind)->built_in_files;

	while (each && *each && strcmp(*each, base) != 0)
		each++;
	return each && *each;
}

const struct file *files_look_up(const char *path, bool opening)
{
	static const struct file absent = { .kind = PATH_ABSENT };
	const char *base = basename(path);

	if (!files.daemon || !*path)
		return &absent;
	/* A linker stats the files that line information names, only to note their dates. */
	if (!opening &&
	    (!request_type(files.request)->has_source || is_stand_in(base) || is_built_in(base)))
		return &absent;
	if (!request_type(files.request)->has_source || strlen(path) >= LIMIT_PATH)
		job_abort_untraced("fopen", path);

	pthread_mutex_lock(&files.lock);
	files.saw_open |= opening;
	struct file *file = table_get(&files.by_path, span_of_text(path));
	if (!file)
		file = add_file(path);
	if (!file->traced || (opening && file->kind == PATH_FILE && !file->contents.data))
		trace(file, opening);
	if (file->kind == PATH_FILE && files.inherited_inodes)
		check_name(file, opening);
	pthread_mutex_unlock(&files.lock);
	return file;
}

uint64_t files_seed(void)
{
	return files.seed;
}

bool files_end(void)
{
	flush();
	/* Whether $PWD is the working directory reaches the output, with no file opened. */
	return files.saw_open || files.request->pwd;
}
