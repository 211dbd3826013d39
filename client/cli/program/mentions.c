#include "client/cli/program/mentions.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define VARIABLE_NAME_MAX 128

static const uint8_t *find(struct span text, const uint8_t *from, struct span wanted)
{
	return memmem(from, text.len - (size_t)(from - text.data), wanted.data, wanted.len);
}

/* Whether a path can begin here: after no name, or after an option such as -I. */
static bool begins_path(struct span text, const uint8_t *at)
{
	const uint8_t *word = at;

	while (word > text.data && is_name_byte(word[-1]))
		word--;
	return word == at || *word == '-';
}

/*
 * `at` is the root's last component. Returns how many bytes of the root's end stand there, in whole
 * components: all of them, or as many as follow one of its slashes.
 */
static size_t mention_length(struct span text, const uint8_t *at, struct span root, size_t len)
{
	size_t longest = 0;

	for (;; len++, at--) {
		bool whole = len == root.len;
		if ((whole || root.data[root.len - len - 1] == '/') && begins_path(text, at))
			longest = len;
		if (whole || at == text.data || at[-1] != root.data[root.len - len - 1])
			return longest;
	}
}

/* In a file, a directory is entered only where a slash follows; a macro's value may lack it. */
static void find_root(struct root *root, struct span text, bool is_option)
{
	struct span last = span_of_text(basename((const char *)root->text.data));
	const uint8_t *end = text.data + text.len;

	for (const uint8_t *at = text.data; last.len && (at = find(text, at, last)); at++) {
		uint8_t next = at + last.len < end ? at[last.len] : ' ';
		size_t len =
			is_name_byte(next) ? 0 : mention_length(text, at, root->text, last.len);
		bool stands_alone = len == root->text.len &&
				    (root->text.data[0] == '/' || !root_is_directory(root));
		if (len > root->mentioned && (next == '/' || is_option || stands_alone))
			root->mentioned = len;
	}
}

static void find_clock(struct invocation *call, struct span text, const char *where)
{
	static const char *const macros[] = { "__DATE__", "__TIME__", "__TIMESTAMP__" };

	for (size_t i = 0; i < COUNT_OF(macros); i++)
		if (find(text, text.data, span_of_text(macros[i])))
			invocation_refuse(call, BYPASS_CLOCK, "%s has %s", where, macros[i]);
}

/* Whatever the language, a script has the names of the variables that it reads. */
static void find_variables(struct accesses *accesses, struct span text)
{
	char name[VARIABLE_NAME_MAX];

	for (size_t at = 0, len; at < text.len; at += len + 1) {
		bool capitals = true;
		for (len = 0; at + len < text.len &&
			      (isalnum(text.data[at + len]) || text.data[at + len] == '_');
		     len++)
			capitals &= !islower(text.data[at + len]);
		bool expanded = at && (text.data[at - 1] == '$' || text.data[at - 1] == '{');
		if (!len || len >= sizeof(name) || isdigit(text.data[at]) ||
		    !(capitals || expanded))
			continue;
		*(char *)mempcpy(name, text.data + at, len) = 0;
		accesses_look(accesses, QUESTION_VARIABLE, name);
	}
}

static void scan(struct invocation *call, struct span text, const char *where, bool is_option)
{
	struct root_map *roots = &call->roots;

	find_clock(call, text, where);
	for (size_t i = 1; i < roots->count; i++) {
		struct root *root = &roots->at[i];
		/* The second of a pair is often the first again. */
		if (i % 2 == 0 && !root[-1].hidden && span_equal(root->text, root[-1].text))
			root->mentioned = root[-1].mentioned;
		else if (!root->hidden)
			find_root(root, text, is_option);
	}
}

/* Leaves `text` empty for a program or an archive. */
static void read_text(struct invocation *call, const char *path, struct buf *text)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	char magic[8] = "";

	text->len = 0;
	bool binary = fd >= 0 && pread(fd, magic, sizeof(magic), 0) == sizeof(magic) &&
		      (memcmp(magic, "\177ELF", 4) == 0 || memcmp(magic, "!<arch>\n", 8) == 0);
	if (fd < 0 || (!binary && buf_read_fd(text, fd, SIZE_MAX / 2) < 0))
		invocation_refuse(call, BYPASS_FILE, "%s cannot be read", path);
	if (fd >= 0)
		close(fd);
}

void mentions_find(struct accesses *accesses)
{
	struct invocation *call = accesses->call;
	const struct request *request = &call->request;
	struct buf text = { 0 };
	char target[PATH_MAX];

	for (size_t i = 1; i < request->option_count; i++)
		scan(call, span_of_text(request->options[i]), "an option", true);
	for (size_t i = 0; i < request->variable_count; i++)
		scan(call, span_of_text(request->variables[i]), "a variable", true);
	for (size_t i = 0, count = accesses_count(accesses); i < count; i++) {
		const struct access *access = accesses_at(accesses, i);
		if (access->seen.stamp.kind != PATH_FILE ||
		    accesses_written(accesses, access->path))
			continue;
		if (strcmp(access->question, QUESTION_LINK) == 0 && !access->leads_to_root) {
			ssize_t len = readlink(access->path, target, sizeof(target));
			if (len > 0 && target[0] == '/')
				scan(call, span_of(target, (size_t)len), access->path, false);
		} else if (access->read) {
			read_text(call, access->path, &text);
			if (text.len)
				scan(call, buf_span(&text), access->path, false);
			if (access->executed && text.len)
				find_variables(accesses, buf_span(&text));
		}
	}
	buf_deinit(&text);
}
