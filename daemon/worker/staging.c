#include "daemon/worker/staging.h"

#include "daemon/worker/files.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/macro_tests.h"
#include "proto/util/clock.h"
#include "proto/util/path.h"
#include "proto/worker.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Where char is signed, the compiler takes this byte for the end of a text. */
#define END_OF_TEXT 0xFF
#define END_OF_ROOM "cubindEndOfRoom0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLM"
#define NAME_COPIES_MAX 32
#define MODULE_ID_START "_00000000_128_"
_Static_assert(sizeof(STAND_IN_NAME) == 128 + 1, "a module id has its length");

/* A part of the compiler's memory that is yet to be written, and is full of END_OF_TEXT. */
struct room {
	char *at;
	char *end;
};

static char *heap_start;

static struct {
	struct request *request; /* NULL in a plain compile */
	const struct compiler *compiler;
	struct span (*next_stage)(void);
	size_t first_len;
	size_t room_size;
	const char **stand_ins; /* for name expressions, in sorted order */
	size_t stand_in_count;
	bool stand_in_name;

	struct room source;
	struct room expressions;
	char *name_copies[NAME_COPIES_MAX];
	bool name_is_key[NAME_COPIES_MAX];
	size_t name_copy_count;
	char *in_module_id; /* one more copy; or NULL */

	struct buf headers; /* a struct span for each that has been opened */
	char *watched;
	bool checked; /* since the last stage was read */
	bool complete;
	const char *program; /* its real name, once that has replaced the stand-in */
	uint64_t paused_us;
	struct arena arena;
} staging;

static _Noreturn void doubt(enum job_doubt kind, const char *why)
{
	job_abort((enum failure)kind, why);
}

void staging_init(void)
{
	heap_start = sbrk(0);
	heap_start += -(uintptr_t)heap_start % sizeof(uintptr_t);
}

/* The next place after `previous`, which may be NULL. A long text is found much faster. */
static char *find_in_heap(char *previous, const char *text)
{
	char *from = previous ? previous + 1 : heap_start;

	return memmem(from, (size_t)((char *)sbrk(0) - from), text, strlen(text));
}

/* The copy that the compiler reads is the one to which it has added lines of its own. */
static void find_source(void)
{
	size_t found = 0;

	for (char *at = NULL; (at = find_in_heap(at, END_OF_ROOM));)
		if (text_starts_with(at + strlen(END_OF_ROOM), "\n") && !found++)
			staging.source = (struct room){ at - staging.room_size, at };
	if (found != 1)
		doubt(DOUBT_OTHER, "the compiler's copy of the source was not found");
}

static void find_expressions(void)
{
	const char *directive = staging.compiler->name_directive;
	size_t size = staging.stand_in_count * (strlen(directive) + STAGED_EXPRESSION_BYTES + 1);
	size_t found = 0;

	for (char *at = NULL; (at = find_in_heap(at, staging.stand_ins[0]));) {
		char *line = at - strlen(directive);
		if (text_starts_with(line, directive) && strnlen(line, size + 1) == size &&
		    !found++)
			staging.expressions = (struct room){ line, line + size };
	}
	if (found != 1)
		doubt(DOUBT_OTHER, "the compiler's list of name expressions was not found");
}

/*
 * A std::string is a key in the compiler's table of in-memory files, and must keep its place there.
 * Its length lies before its text in the old ABI, and after a pointer to that in the new one.
 */
static void find_string_objects(void)
{
	size_t len = strlen(staging.request->name), directory = len - strlen(STAND_IN_NAME);
	const uintptr_t *end = sbrk(0);
	size_t header[3];

	for (size_t i = 0; i < staging.name_copy_count; i++) {
		memcpy(header, staging.name_copies[i] - directory - sizeof(header), sizeof(header));
		staging.name_is_key[i] = header[0] == len;
	}
	for (const uintptr_t *word = (const uintptr_t *)heap_start + 1; word < end; word++)
		for (size_t i = 0; *word == len && i < staging.name_copy_count; i++)
			staging.name_is_key[i] |=
				word[-1] == (uintptr_t)staging.name_copies[i] - directory;
}

static void find_name_copies(void)
{
	for (char *at = NULL; staging.stand_in_name && (at = find_in_heap(at, STAND_IN_NAME));) {
		if (staging.name_copy_count == NAME_COPIES_MAX)
			doubt(DOUBT_NAME, "the compiler has too many copies of the program's name");
		staging.name_copies[staging.name_copy_count++] = at;
	}
	if (staging.stand_in_name)
		find_string_objects();
}

/* At the first external definition it makes "_HASH_LENGTH_NAME_SYMBOL", for private symbols. */
static bool is_in_module_id(const char *copy)
{
	const char *id = copy - strlen(MODULE_ID_START);

	return memcmp(id, MODULE_ID_START, strlen(MODULE_ID_START)) == 0 && id[-1] == 0;
}

/* Any other copy made since parsing began is in a string, a symbol or the log. */
void staging_check(void)
{
	char **known = staging.name_copies, **end = known + staging.name_copy_count;

	for (char *at = NULL;
	     staging.stand_in_name && !staging.checked && (at = find_in_heap(at, STAND_IN_NAME));) {
		while (known < end && *known < at)
			known++;
		if (known < end && *known == at)
			continue;
		if (!is_in_module_id(at) || (staging.in_module_id && staging.in_module_id != at))
			doubt(DOUBT_NAME, "the leading text uses the program's name");
		staging.in_module_id = at;
	}
	staging.checked = true;
}

static void replace_module_id(const char *base)
{
	char *at = staging.in_module_id - strlen("128_");
	const char *rest = staging.in_module_id + strlen(STAND_IN_NAME);

	at += snprintf(at, sizeof("128_"), "%zu_", strlen(base));
	for (; *base; base++)
		*at++ = is_word_character(*base) ? *base : (char)'_';
	memmove(at, rest, strlen(rest) + 1);
}

static void fill(struct room *room, struct span text)
{
	if (text.len >= (size_t)(room->end - room->at))
		doubt(DOUBT_OTHER, "there is no room for the rest of the request");
	room->at = mempcpy(room->at, text.data, text.len);
}

/* Where char is unsigned, as on aarch64, the compiler reads on, so the rest is made blank. */
static void end_text(const struct room *room)
{
	if (CHAR_MIN < 0)
		return;
	size_t len = strlen(room->at);
	memset(room->at, ' ', len - 1);
	room->at[len - 1] = '\n';
}

static void replace_name(const char *name)
{
	size_t room = strlen(STAND_IN_NAME);

	staging_check();
	staging.program = arena_copy(&staging.arena, span_of_text(name));
	if (!files_name_program(staging.program))
		doubt(DOUBT_NAME, "the program is named as one of its headers");
	for (size_t i = 0; i < staging.name_copy_count; i++)
		if (!staging.name_is_key[i] &&
		    memcmp(staging.name_copies[i], STAND_IN_NAME, room) == 0)
			strncpy(staging.name_copies[i], basename(name), room);
	if (staging.in_module_id)
		replace_module_id(basename(name));
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/*
 * The compiler lists the expressions in sorted order, each once, and matches lowered names to them
 * by their place. The request is left asking for the stand-ins in those places, and for one more.
 */
static void replace_expressions(struct span stage)
{
	size_t count = 0, unique = 0, size = fields_count(stage, JOB_TAG_EXPRESSION) + 1;
	const char **names = arena_array(&staging.arena, 2 * size, sizeof(*names));
	const char **sorted = names + size;
	struct reader reader = reader_of(stage);

	if (size > staging.stand_in_count)
		doubt(DOUBT_OTHER, "there is no room for the name expressions");
	for (struct field field; field_next(&reader, &field);)
		if (field.tag == JOB_TAG_EXPRESSION)
			names[count++] = field_text(&reader, &field);
	qsort(memcpy(sorted, names, count * sizeof(*names)), count, sizeof(*names), compare_texts);

	memset(staging.expressions.at, END_OF_TEXT,
	       (size_t)(staging.expressions.end - staging.expressions.at));
	for (size_t i = 0; i < count; i++) {
		if (unique && strcmp(sorted[i], sorted[unique - 1]) == 0)
			continue;
		sorted[unique++] = sorted[i];
		fill(&staging.expressions, span_of_text(staging.compiler->name_directive));
		fill(&staging.expressions, span_of_text(sorted[i]));
		fill(&staging.expressions, span_of_text("\n"));
	}
	for (size_t i = 0; i < count; i++) {
		const char **place =
			bsearch(&names[i], sorted, unique, sizeof(*sorted), compare_texts);
		names[i] = staging.stand_ins[place - sorted];
	}
	names[count] = staging.stand_ins[unique];
	staging.request->names = names;
	staging.request->name_count = count + 1;
}

static void refuse_macro_tests(struct span text)
{
	if (staging.watched && text_tests_macro(text, staging.watched))
		doubt(DOUBT_OTHER, "a header tests the name of a typedef as a macro");
}

void staging_note_header(struct span text)
{
	if (!staging.request || staging.complete)
		return;
	buf_append(&staging.headers, &text, sizeof(text));
	refuse_macro_tests(text);
}

/* An earlier header counts too, as a later one may use its macros. */
static void watch(const char *names)
{
	const struct span *headers = (const struct span *)staging.headers.data;
	bool begins = names && !staging.watched;

	staging.watched = names ? arena_copy(&staging.arena, span_of_text(names)) : NULL;
	for (size_t i = 0; begins && i < staging.headers.len / sizeof(*headers); i++)
		refuse_macro_tests(headers[i]);
	for (size_t i = 0; begins && i < staging.request->item_count; i++)
		refuse_macro_tests(staging.request->items[i].data);
}

/* Returns its text. */
static struct span begin_stage(struct span stage)
{
	struct span text = span_of_text(fields_text(stage, JOB_TAG_TEXT));

	watch(fields_text(stage, JOB_TAG_WATCHED));
	files_note_source(text);
	return text;
}

static void pause_here(void)
{
	uint64_t started = monotonic_us();
	struct span key;

	if (staging.complete || !staging.source.at)
		doubt(DOUBT_OTHER, "the compiler paused out of turn");
	staging.checked = false;
	struct span stage = staging.next_stage();
	staging.paused_us += monotonic_us() - started;
	fill(&staging.source, begin_stage(stage));
	if (!fields_find(stage, TAG_DATA, &key))
		return;

	fill(&staging.source, span_of_text(staging.source.end + strlen(END_OF_ROOM)));
	if (staging.stand_in_name)
		replace_name(fields_text(stage, JOB_TAG_PROGRAM));
	replace_expressions(stage);
	end_text(&staging.source);
	end_text(&staging.expressions);
	files_set_key(key);
	staging.complete = true;
}

/* NVRTC 13.5 puts the working directory before a relative name. */
static bool is_program(const char *path)
{
	char absolute[PATH_MAX];

	return staging.program &&
	       (!strcmp(path, staging.program) ||
		(path_join(absolute, staging.request->cwd, staging.program) == 0 &&
		 !strcmp(path, absolute)));
}

const struct file *staging_look_up(const char *path, bool opening)
{
	static struct file empty = { .kind = PATH_FILE, .contents = { (const uint8_t *)"", 0 } };
	static struct file source = { .kind = PATH_FILE };
	static const struct file absent = { .kind = PATH_ABSENT };

	if (!staging.request)
		return NULL;
	/* By now it has made its copies, and has parsed nothing. */
	if (!staging.source.at && !strcmp(basename(path), staging.compiler->built_in_files[0])) {
		find_source();
		find_expressions();
		find_name_copies();
		staging.source.at += staging.first_len;
	}
	if (staging.stand_in_name && strstr(path, STAND_IN_MARK))
		return &absent;
	/* It reads the source again to quote a line, and has it only under the stand-in's name. */
	if (opening && is_program(path)) {
		const char *start = staging.source.end - staging.room_size;
		source.contents = span_of(start, (size_t)(staging.source.at - start));
		return &source;
	}
	if (!text_starts_with(path, PAUSE_PATH))
		return NULL;
	if (opening)
		pause_here();
	empty.inode = UINT32_MAX - strtoul(path + strlen(PAUSE_PATH), NULL, 10);
	return &empty;
}

void staging_note_getpid(void)
{
	if (staging.request && !staging.complete)
		doubt(DOUBT_OTHER, "the compiler named its private symbols early");
}

/* The text is outside the heap, so that it is not taken for the compiler's copy. */
static const char *with_room(struct span text)
{
	char *source = mmap(NULL, staging.room_size + sizeof(END_OF_ROOM), PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memset(source, END_OF_TEXT, staging.room_size);
	memcpy(source + staging.room_size, END_OF_ROOM, sizeof(END_OF_ROOM));
	fill(&(struct room){ source, source + staging.room_size }, text);
	staging.first_len = text.len;
	return source;
}

static void make_stand_ins(size_t count)
{
	staging.stand_in_count = count;
	staging.stand_ins = arena_array(&staging.arena, count, sizeof(*staging.stand_ins));
	for (size_t i = 0; i < count; i++) {
		char *name = arena_array(&staging.arena, STAGED_EXPRESSION_BYTES + 1, 1);
		int len = snprintf(name, STAGED_EXPRESSION_BYTES, "cubind%08zu", i);
		memset(name + len, 'x', STAGED_EXPRESSION_BYTES - (size_t)len);
		staging.stand_ins[i] = name;
	}
}

/* Copies the result, without the time paused and the extra lowered name. */
static void put_result(struct span result, struct buf *out)
{
	struct reader reader = reader_of(result);
	size_t lowered = 0;

	if (!staging.complete)
		doubt(DOUBT_OTHER, "the compile ended before its last stage");
	if (span_has(result, STAND_IN_MARK))
		doubt(DOUBT_NAME, "the result has the name that stood in for the program's");
	if (staging.program && files_include(staging.program))
		doubt(DOUBT_NAME, "the program is one of its own headers");
	if (span_has(result, PAUSE_PATH) || span_has(result, " type at line "))
		doubt(DOUBT_OTHER, "the result shows where the compile was paused");

	for (struct field field; field_next(&reader, &field);) {
		if (field.tag == RESULT_TAG_MICROS)
			field_put_number(out, field.tag,
					 field_number(&reader, &field) - staging.paused_us);
		else if (field.tag != RESULT_TAG_LOWERED || ++lowered < staging.request->name_count)
			field_put(out, field.tag, field.value);
		else if (field.value.len)
			doubt(DOUBT_OTHER, "the source lowers names of its own");
	}
}

int staging_run(const struct loaded_compiler *compiler, struct request *request, struct span order,
		struct span (*next_stage)(void), struct buf *out)
{
	size_t scale = fields_number(order, JOB_TAG_SCALE, 1);
	SCOPED(buf) result = { 0 };

	staging.request = request;
	staging.compiler = compiler->compiler;
	staging.next_stage = next_stage;
	staging.room_size = scale * STAGED_TEXT_BYTES;
	staging.stand_in_name = request->name && !strcmp(basename(request->name), STAND_IN_NAME);
	make_stand_ins(scale * STAGED_EXPRESSIONS);
	request->source = with_room(begin_stage(order));
	request->names = staging.stand_ins;
	request->name_count = staging.stand_in_count;

	int r = compiler_run(compiler, request, &result);
	if (r == 0)
		put_result(buf_span(&result), out);
	return r;
}
