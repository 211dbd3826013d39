#include "client/program/outline.h"

#include "client/program/loader_cache.h"
#include "client/program/mentions.h"
#include "client/program/symbols.h"
#include "client/program/variables.h"
#include "compiler/program.h"
#include "proto/limits.h"
#include "proto/util/io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY_SMALL (8 * MIB)

struct outline {
	struct accesses *accesses;
	struct invocation *call;
	struct root_map *roots;
	struct table bases; /* the directories in which a file was looked for */
	struct entry *entry;
};

/* ---- Which accesses count ---- */

static bool is_at_or_above(const char *path, const char *other)
{
	struct span dir = span_of_text(path);

	while (dir.len && dir.data[dir.len - 1] == '/')
		dir.len--;
	return other && path_is_within(other, dir);
}

/* Whether the tools only passed it on their way to a root, or to a directory that is as free. */
static bool leads_to_root(const struct outline *outline, const struct access *access)
{
	const struct root_map *roots = outline->roots;
	bool link = strcmp(access->question, QUESTION_LINK) == 0;
	char temporary[PATH_MAX];

	if (!link && (*access->question || access->seen.stamp.kind != PATH_DIRECTORY))
		return false;
	for (size_t i = 0; i < roots->count; i++) {
		struct span root = roots->at[i].text;
		if (roots->at[i].kind != ROOT_FIXED && root.len &&
		    is_at_or_above(access->path, (const char *)root.data) &&
		    (link || i == 0 || strlen(access->path) < root.len))
			return true;
	}
	return strcmp(access->path, ".") == 0 || is_at_or_above(access->path, getenv("PWD")) ||
	       is_at_or_above(access->path, temporary_dir()) ||
	       (!link && is_at_or_above(access->path, realpath(temporary_dir(), temporary)));
}

static bool counts(const struct outline *outline, const struct access *access)
{
	bool missing =
		access->seen.stamp.kind == PATH_ABSENT || access->seen.stamp.kind == PATH_DENIED;

	if (!question_is_of_path(access->question))
		return true;
	if (outline->accesses->evidence.input_time_moves &&
	    strcmp(access->question, QUESTION_TIME) == 0 &&
	    strcmp(access->path, outline->call->first_input) == 0)
		return false;
	if (accesses_written(outline->accesses, access->path)) {
		if (access->reads && !missing)
			entry_refuse(outline->entry, BYPASS_FILE, "it reads and then writes %s",
				     access->path);
		return false;
	}
	if (missing && program_file_is_temporary(access->path))
		return false;
	/* A search of PATH has a step of its own, which holds for any PATH that ends the same. */
	if (missing && !*access->question && path_is_on_path(access->path) &&
	    !root_map_find(outline->roots, access->path))
		return false;
	return !access->leads_to_root;
}

/* ---- Other ways to a root ---- */

static void add_fixed_root(struct root_map *roots, struct span text)
{
	char path[PATH_MAX];

	*(char *)mempcpy(path, text.data, text.len) = 0;
	for (size_t i = 1; i < roots->count; i++)
		if (roots->at[i].kind == ROOT_TOOLCHAIN && !roots->at[i].hidden &&
		    path_is_within(path, roots->at[i].text))
			return;
	if (text.len && path[0] == '/')
		root_map_add(roots, text, ROOT_FIXED);
}

/* Tools know their own places, and those of the system, without being told. */
static void add_fixed_roots(struct outline *outline)
{
	for (const char *const *dir = system_directories; *dir; dir++)
		root_map_add(outline->roots, span_of_text(*dir), ROOT_FIXED);
	for (size_t i = 0; i < accesses_count(outline->accesses); i++) {
		const struct access *access = accesses_at(outline->accesses, i);
		struct span path = span_of_text(access->path);
		size_t name = strlen(basename(access->path)), bin = strlen("/bin/");
		if (!(access->executed || access->loaded) || access->seen.stamp.kind != PATH_FILE)
			continue;
		if (access->loaded && path.len > name + bin &&
		    memcmp(path.data + path.len - name - bin, "/bin/", bin) == 0)
			path.len -= name + bin;
		if (outline->roots->at[root_map_find(outline->roots, access->path)].kind !=
		    ROOT_FIXED)
			add_fixed_root(outline->roots, path);
	}
}

/* A trace holds only where the same paths lead to one file. */
static void tie(struct outline *outline, size_t index, const char *other_name)
{
	entry_add_step(outline->entry, "", root_map_name(outline->roots, index, ""), NULL, false);
	entry_add_step(outline->entry, "", other_name, NULL, false);
}

static void tie_to_outer_roots(struct outline *outline, size_t index)
{
	const struct root *root = &outline->roots->at[index];
	const char *text = (const char *)root->text.data;

	for (size_t i = 1; i < outline->roots->count; i++) {
		const struct root *outer = &outline->roots->at[i];
		if (outer->hidden || (i + 1) / 2 == (index + 1) / 2 || !root_is_directory(outer) ||
		    (outer->kind == ROOT_FIXED && root->kind == ROOT_FIXED) ||
		    !path_is_within(text, outer->text))
			continue;
		const char *rest = text + outer->text.len;
		if (strlen(rest) <= root->mentioned + 1 ||
		    (outer->kind != ROOT_DIRECTORY && root_is_directory(root) &&
		     tools_may_look_in(rest)))
			tie(outline, index, root_map_name(outline->roots, i, rest));
	}
}

/* From a directory above it, a file can name the root by as much as is mentioned. */
static void tie_to_bases(struct outline *outline, size_t index)
{
	const struct root *root = &outline->roots->at[index];
	char name[2 * PATH_MAX], base[PATH_MAX];

	for (size_t len = root->text.len;
	     len-- > 1 && root->text.len - len <= root->mentioned + 1;) {
		if (root->text.data[len] != '/' ||
		    !table_get(&outline->bases, span_of(root->text.data, len)))
			continue;
		*(char *)mempcpy(base, root->text.data, len) = 0;
		snprintf(name, sizeof(name), "%s%s", root_map_to_virtual(outline->roots, base),
			 (const char *)root->text.data + len);
		if (root->kind != ROOT_FIXED || strcmp(name, (const char *)root->text.data) != 0)
			tie(outline, index, name);
	}
}

static void tie_root(struct outline *outline, size_t index)
{
	const struct root *root = &outline->roots->at[index];
	bool named = root->kind != ROOT_FIXED &&
		     (root->mentioned == root->text.len ||
		      (outline->accesses->roots_are_unknown && root_is_directory(root)));

	if (root->hidden || (root->kind == ROOT_OUTPUT && !root->in_messages))
		return;
	if (named && (root->text.data[0] != '/' || !root_is_directory(root)))
		entry_add_step(outline->entry, QUESTION_SPELLING,
			       root_map_name(outline->roots, index, ""), NULL, true);
	else if (named)
		tie(outline, index, (const char *)root->text.data);
	if (root->kind == ROOT_OUTPUT)
		return;
	tie_to_outer_roots(outline, index);
	tie_to_bases(outline, index);
}

/* ---- The whole ---- */

static bool is_input(const struct invocation *call, const char *path)
{
	for (size_t i = 0; i < call->entry.request.item_count; i++)
		if (strcmp(call->inputs[i], path) == 0)
			return true;
	return false;
}

/* A path that was pieced together may have led under a root without going through its option. */
static void allow_for_computed_path(struct outline *outline, const struct access *access)
{
	struct root *root = &outline->roots->at[root_map_find(outline->roots, access->path)];

	if (root == outline->roots->at || root->kind != ROOT_DIRECTORY || root->vendor ||
	    *access->question || is_input(outline->call, access->path))
		return;
	if (access->seen.stamp.kind == PATH_FILE &&
	    (access->by_assembler || outline->accesses->computes_includes))
		root->mentioned = root->text.len;
	else if (access->seen.stamp.kind == PATH_ABSENT && outline->accesses->computes_includes &&
		 access->path[0] == '/')
		entry_add_step(outline->entry, "", access->path, &access->seen, false);
}

static bool has_interface(const char *path)
{
	struct span file;
	bool found = io_map_file(path, &file) == 0 && elf_has_interface(file);

	io_unmap(file);
	return found;
}

/*
 * A linker takes only symbols from a shared library, and PyTorch's take longer to hash than to link
 * to. But its messages may quote the rest, and `-b binary` copies all of it into the output, which
 * a wrapper could then shrink.
 */
static bool only_interface_counts(const struct accesses *accesses, const struct access *access)
{
	uint64_t size = access->seen.stamp.size;

	return access->reads == access->linker_reads && size > LIBRARY_SMALL &&
	       size > accesses->output_bytes && !accesses->streams.len &&
	       !accesses->depends_on_environment && has_interface(access->path);
}

static void add_access(struct outline *outline, const struct access *access)
{
	const char *path = access->path, *slash = strrchr(path, '/');
	struct span base = span_of(path, slash ? (size_t)(slash - path) : 0);

	if (question_is_of_path(access->question))
		path = root_map_to_virtual(outline->roots, path);
	bool whole = access->reads && !only_interface_counts(outline->accesses, access);
	entry_add_step(outline->entry, access->question, path, &access->seen, whole);
	if (access->reads && !whole)
		entry_add_step(outline->entry, QUESTION_INTERFACE, path, NULL, true);
	if (whole && access->seen.stamp.kind == PATH_FILE && loader_cache_decides(access->path))
		entry_add_step(outline->entry, QUESTION_LIBRARY, basename(access->path), NULL,
			       true);
	allow_for_computed_path(outline, access);
	if (access->reads && base.len)
		table_put(&outline->bases, &outline->entry->arena, base, outline);
}

/* These come first: where they differ, a lookup then asks about no file. */
static void add_embedded_paths(struct outline *outline)
{
	const struct root_map *roots = outline->roots;
	bool cwd = roots->at->embedded;

	for (size_t i = 1; i < roots->count; i++) {
		const struct root *root = &roots->at[i];
		if (root->hidden || root->kind == ROOT_FIXED)
			continue;
		if (root->embedded || root->in_line_table)
			entry_add_step(outline->entry,
				       root->embedded ? QUESTION_EMBEDDED : QUESTION_LENGTH,
				       root_map_name(roots, i, ""), NULL, true);
		cwd |= root->embedded && i % 2 == 0 && root[-1].text.data[0] != '/';
	}
	if (cwd)
		entry_add_step(outline->entry, QUESTION_DIRECTORY, "", NULL, true);
}

static void add_environment(struct outline *outline)
{
	size_t count;
	const char **all = variables_sorted(&outline->entry->arena, variable_is_stable, &count);
	char name[PATH_MAX];

	for (size_t i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "%.*s", (int)strcspn(all[i], "="), all[i]);
		entry_add_step(outline->entry, QUESTION_VARIABLE, name, NULL, true);
	}
	entry_add_step(outline->entry, QUESTION_VARIABLES, "", NULL, true);
}

/* A tool that fails may remove an old output, which only a run that finds one can show. */
static void add_untouched_outputs(struct outline *outline)
{
	size_t cursor = 0;

	for (const struct written *file; (file = table_next(&outline->accesses->written, &cursor));)
		if (!file->touched)
			entry_add_step(outline->entry, "",
				       root_map_to_virtual(outline->roots, file->path), NULL,
				       false);
}

void outline_write(struct accesses *accesses, bool failed)
{
	struct entry *entry = accesses->entry;
	struct outline outline = { accesses, accesses->call, &entry->roots, { 0 }, entry };

	for (size_t i = 0; i < accesses_count(accesses); i++)
		accesses_at(accesses, i)->leads_to_root =
			leads_to_root(&outline, accesses_at(accesses, i));
	add_fixed_roots(&outline);
	mentions_find(accesses);
	add_embedded_paths(&outline);
	if (accesses->depends_on_processor)
		entry_add_step(entry, QUESTION_PROCESSOR, "", NULL, true);
	if (accesses->depends_on_environment)
		add_environment(&outline);
	for (size_t i = 0; i < accesses_count(accesses); i++)
		if (counts(&outline, accesses_at(accesses, i)))
			add_access(&outline, accesses_at(accesses, i));
	for (size_t i = 1; i < outline.roots->count; i++)
		tie_root(&outline, i);
	if (failed)
		add_untouched_outputs(&outline);
	if (accesses->streams.len)
		entry_add_step(entry, QUESTION_TERMINAL, "", NULL, true);
}
