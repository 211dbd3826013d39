#include "client/program/response_file.h"

#include "proto/limits.h"

#include <string.h>

#define BLANKS " \t\n"

static struct span read_text(struct invocation *call, const char *path)
{
	SCOPED(buf) text = { 0 };
	struct span kept = { 0 };

	if (buf_read_file(&text, path, LIMIT_TEXT) == 0 && text.len)
		kept = span_of(arena_copy(&call->entry.arena, buf_span(&text)), text.len);
	return kept;
}

static void add_word(struct buf *words, const char *word)
{
	buf_append(words, &word, sizeof(word));
}

/* Quotes are plain only around an absolute path, which every tool reads alike. */
static bool add_words(struct buf *words, char *rest)
{
	while (*(rest += strspn(rest, BLANKS))) {
		char *word = rest, *end = rest + strcspn(rest, BLANKS "\"");
		rest = end;
		if (*end == '"') {
			bool is_path = end[1] == '/' &&
				       (end == word || (end == word + 2 && word[0] == '-' &&
							strchr("IL", word[1])));
			char *close = strchr(end + 1, '"');
			if (!is_path || !close || !strchr(BLANKS, close[1]))
				return false;
			memmove(end, end + 1, (size_t)(close - end - 1));
			end = close - 1;
			rest = close + 1;
		}
		rest += *rest != 0;
		*end = 0;
		add_word(words, word);
	}
	return true;
}

static void expand(struct invocation *call, const char *path, struct buf *words)
{
	struct span text = read_text(call, path);
	char *copy = arena_copy(&call->entry.arena, text);
	struct response_file *file = arena_array(&call->entry.arena, 1, sizeof(*file));
	size_t before = words->len;

	if (!copy || !file || strcspn(copy, "\\'\r") != text.len)
		return;
	add_word(words, "(");
	if (!add_words(words, copy)) {
		words->len = before;
		return;
	}
	add_word(words, ")");
	*file = (struct response_file){ call->response_files, path, text };
	call->response_files = file;
}

void response_files_expand(struct invocation *call, struct request *arguments)
{
	SCOPED(buf) words = { 0 };
	struct option_use use;

	for (size_t cursor = 0; option_next(arguments, &cursor, &use);) {
		for (size_t i = use.first; i <= use.last; i++)
			add_word(&words, arguments->options[i]);
		if (use.role == OPTION_OPTIONS_FILE && use.value && !call->entry.refusal.bypass)
			expand(call, use.value, &words);
	}
	const char **options = arena_array(&call->entry.arena, 1, words.len + 1);
	call->entry.arena.failed |= words.failed;
	if (!call->entry.arena.failed && words.len) {
		arguments->options = memcpy(options, words.data, words.len);
		arguments->option_count = words.len / sizeof(*options);
	}
}

bool response_file_check(struct invocation *call, const char *path)
{
	const struct response_file *file = call->response_files;

	while (file && strcmp(file->path, path) != 0)
		file = file->next;
	if (file && !span_equal(file->text, read_text(call, path)))
		entry_refuse(&call->entry, BYPASS_FILE, "%s changed during the compile", path);
	return file;
}
