/* An allocation cannot fail here: guards.c ends the job instead. */
#include "daemon/worker/files.h"

#include "proto/worker.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/prefetch.h"
#include "proto/util/arena.h"
#include "proto/limits.h"
#include "proto/util/table.h"
#include "compiler/compiler.h"
#include "compiler/stand_ins.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BATCH_MAX 96
#define SEED_BASE 0x9E3779B97F4A7C15
/* Guessing stops once this much has been read and not used. */
#define WASTED_MAX (16 * MIB)

static struct {
	pthread_mutex_t lock; /* -split-compile runs threads */
	struct stream *daemon;
	const struct request *request;
	const char *program; /* its name */
	struct arena arena;
	struct table by_path;
	struct table given_names; /* base names of the program and its in-memory headers */
	struct buf inodes; /* a uint32_t for each of the daemon's numbers */
	uint32_t inode_count;
	struct buf guessed; /* every struct file that has been guessed at */
	struct buf guesses; /* a stack of struct file pointers */
	size_t guessed_bytes;
	size_t wasted;
	struct buf out; /* frames that have not been sent yet */
	/* The seed is a polynomial in SEED_BASE: the key, and then the digests of the files. */
	uint64_t key;
	uint64_t key_weight;
	uint64_t digest_sum;
	bool saw_open;
	unsigned uses; /* enum source_use */
} files = { .lock = PTHREAD_MUTEX_INITIALIZER, .key_weight = 1 };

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
	buf_append(&files.guessed, &file, sizeof(struct file *));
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
	if (!file->contents.data)
		return;
	files.wasted -= file->contents.len;
	files.key_weight *= SEED_BASE;
	files.digest_sum = files.digest_sum * SEED_BASE + file->digest;
	files.uses |= stand_ins_scan(file->path, file->contents);
	prefetch_includes(file->path, file->contents, propose);
}

void files_begin(struct stream *daemon, const struct request *request)
{
	files.daemon = daemon;
	files.request = request;
	files.program = request->name ? request->name : "default_program";
	if (!request_type(request)->has_source)
		return;
	add_given_name(files.program);
	for (size_t i = 0; i < request->item_count; i++)
		add_given_name(request->items[i].name);
	files.uses = stand_ins_scan_request(request);
	prefetch_begin(request);
}

void files_set_key(struct span key)
{
	memcpy(&files.key, key.data, sizeof(files.key));
}

void files_note_source(struct span source)
{
	files.uses |= stand_ins_scan(NULL, source);
	if (files.daemon && source.len)
		prefetch_includes(files.program, source, propose);
}

void files_pause(void)
{
	struct file **guessed = (struct file **)files.guessed.data;

	flush();
	for (size_t i = 0; i < files.guessed.len / sizeof(struct file *); i++)
		if (!guessed[i]->traced)
			table_remove(&files.by_path, span_of_text(guessed[i]->path));
	files.guessed.len = files.guesses.len = files.guessed_bytes = 0;
}

void files_begin_fork(void)
{
	files.inodes.len = 0;
	for (uint32_t inode = 0; inode <= files.inode_count; inode++)
		buf_append(&files.inodes, &inode, sizeof(inode));
}

bool files_name_program(const char *program)
{
	size_t cursor = 0;

	add_given_name(program);
	for (const struct file *file; (file = table_next(&files.by_path, &cursor));)
		if (file->traced && !strcmp(basename(file->path), basename(program)))
			return false;
	return true;
}

bool files_include(const char *program)
{
	const struct file *own = files_look_up(program, false);
	size_t cursor = 0;

	for (const struct file *file; (file = table_next(&files.by_path, &cursor));)
		if (file->opened && (!strcmp(basename(file->path), basename(program)) ||
				     (own->kind == PATH_FILE && file->inode == own->inode)))
			return true;
	return false;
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
	if (!opening && (!request_type(files.request)->has_source || is_built_in(base)))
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
	file->opened |= opening;
	pthread_mutex_unlock(&files.lock);
	return file;
}

const char *files_cwd(void)
{
	return files.request ? files.request->cwd : "/";
}

uint64_t files_seed(void)
{
	return files.key * files.key_weight + files.digest_sum;
}

unsigned files_source_uses(void)
{
	return files.uses;
}

bool files_end(void)
{
	flush();
	/* Whether $PWD is the working directory reaches the output, with no file opened. */
	return files.saw_open || files.request->pwd;
}
