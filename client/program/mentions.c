#include "client/program/mentions.h"

#include "client/program/embedded.h"
#include "client/program/wrappers.h"
#include "compiler/program.h"
#include "compiler/source_text.h"
#include "proto/util/io.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct scanner {
	struct accesses *accesses;
	struct table guarded; /* of struct guarded_header, by contents */
	bool uses_source_location;
};

/* One with "#pragma once". */
struct guarded_header {
	uint64_t contents[2]; /* their length and hash */
	const struct access *access;
	const struct guarded_header *next; /* with the same contents */
};

static const uint8_t *find(struct span text, const uint8_t *from, struct span wanted)
{
	return span_find(span_of(from, text.len - (size_t)(from - text.data)), wanted);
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

static void scan(struct accesses *accesses, struct span text, const char *where, bool is_option)
{
	struct root_map *roots = &accesses->entry->roots;

	if (source_uses(text, SOURCE_USES_CLOCK))
		entry_refuse(accesses->entry, BYPASS_CLOCK, "%s uses the date or the time", where);
	accesses->depends_on_processor |= span_has(text, "=native");
	for (size_t i = 1; i < roots->count; i++) {
		struct root *root = &roots->at[i];
		/* The second of a pair is often the first again. */
		if (i % 2 == 0 && !root[-1].hidden && span_equal(root->text, root[-1].text))
			root->mentioned = root[-1].mentioned;
		else if (!root->hidden)
			find_root(root, text, is_option);
	}
}

/* GCC takes two such headers for one if their contents and their times are equal. */
static void note_guarded_header(struct scanner *scanner, const struct access *access,
				struct span text)
{
	struct invocation *call = scanner->accesses->call;
	struct guarded_header *header = arena_array(&call->entry.arena, 1, sizeof(*header));
	char both[PATH_MAX];

	if (!header)
		return;
	*header = (struct guarded_header){ { text.len, table_hash(text) }, access, NULL };
	struct span key = span_of(header->contents, sizeof(header->contents));
	header->next = table_remove(&scanner->guarded, key);
	table_put(&scanner->guarded, &call->entry.arena, key, header);
	for (const struct guarded_header *other = header->next; other; other = other->next) {
		if (span_equal(stamp_identity(&access->seen.stamp),
			       stamp_identity(&other->access->seen.stamp)))
			continue;
		snprintf(both, sizeof(both), "%s" QUESTION_AND "%s",
			 root_map_to_virtual(&call->entry.roots, other->access->path),
			 root_map_to_virtual(&call->entry.roots, access->path));
		accesses_look(scanner->accesses, QUESTION_SAME_TIME, both);
	}
}

static void scan_source(struct scanner *scanner, const struct access *access, struct span text)
{
	struct accesses *accesses = scanner->accesses;
	struct root_map *roots = &accesses->entry->roots;
	size_t index = root_map_find(roots, access->path);
	struct root *root = &roots->at[index];

	scan(accesses, text, access->path, false);
	root->has_source = true;
	if (span_has(text, " once") || span_has(text, "\tonce") || span_has(text, "\"once") ||
	    span_has(text, "#import"))
		note_guarded_header(scanner, access, text);
	if (root->vendor ||
	    (root->kind == ROOT_FIXED && tools_may_look_in(access->path + root->text.len)))
		return;
	accesses->computes_includes |= source_computes_includes(text);
	if (source_uses(text, SOURCE_USES_LOCATION)) {
		scanner->uses_source_location = true;
		root->embedded |= index && !root->mapped;
	}
}

static void scan_file(struct scanner *scanner, const struct access *access)
{
	struct span contents;

	if (io_map_file(access->path, &contents) < 0)
		entry_refuse(scanner->accesses->entry, BYPASS_FILE, "%s cannot be read",
			     access->path);
	if (contents.len && !program_file_is_binary(contents))
		scan_source(scanner, access, contents);
	if (wrappers_own_file(access))
		wrappers_scan(scanner->accesses, contents);
	io_unmap(contents);
}

void mentions_find(struct accesses *accesses)
{
	const struct invocation *call = accesses->call;
	struct scanner scanner = { .accesses = accesses };
	char target[PATH_MAX];

	for (size_t i = 1; i < call->entry.request.option_count; i++)
		scan(accesses, span_of_text(call->entry.request.options[i]), "an option", true);
	for (const char **variable = call->variables; *variable; variable++)
		scan(accesses, span_of_text(*variable), "a variable", true);
	for (size_t i = 0, count = accesses_count(accesses); i < count; i++) {
		const struct access *access = accesses_at(accesses, i);
		if (access->seen.stamp.kind != PATH_FILE ||
		    accesses_written(accesses, access->path))
			continue;
		if (strcmp(access->question, QUESTION_LINK) == 0 && !access->leads_to_root) {
			ssize_t len = readlink(access->path, target, sizeof(target));
			if (len > 0 && target[0] == '/')
				scan(accesses, span_of(target, (size_t)len), access->path, false);
		} else if (access->reads) {
			scan_file(&scanner, access);
		}
	}
	embedded_settle(accesses, scanner.uses_source_location);
}
