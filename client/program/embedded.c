#include "client/program/embedded.h"

#include "client/program/symbols.h"
#include "client/fs/naming.h"
#include "compiler/program.h"
#include "proto/util/io.h"
#include "proto/util/path.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TRACKED_INPUTS (8 * sizeof(size_t))

enum format {
	BINARY,
	ARGUMENTS,
	PREPROCESSED,
	PTX,
};

static bool is_on_directive_line(struct span text, const uint8_t *at)
{
	const uint8_t *newline = memrchr(text.data, '\n', (size_t)(at - text.data));

	return *(newline ? newline + 1 : text.data) == '#';
}

static bool can_begin_path(struct span text, const uint8_t *at, enum format format)
{
	uint8_t before = at > text.data ? at[-1] : 0;

	if (format == PREPROCESSED)
		return (*at == '/' || before == '"') && !is_on_directive_line(text, at);
	return *at == '/' || format == ARGUMENTS || (!is_name_byte(before) && before != '/');
}

/* Whether `name` stands in the text, other than as the start of a root with a longer name. */
static bool has_name(const struct root_map *roots, struct span name, struct span text,
		     enum format format)
{
	const uint8_t *end = text.data + text.len;

	for (const uint8_t *at = text.data;
	     name.len && (at = span_find(span_of(at, (size_t)(end - at)), name)); at++) {
		if ((at + name.len < end && is_name_byte(at[name.len])) ||
		    !can_begin_path(text, at, format))
			continue;
		size_t found = root_map_find_in_text(roots, span_of(at, (size_t)(end - at)));
		if (found ? roots->at[found].text.len <= name.len : *at == '/')
			return true;
	}
	return false;
}

static bool is_candidate(const struct root_map *roots, size_t index)
{
	const struct root *root = &roots->at[index];

	return !root->hidden && !root->embedded && root->kind != ROOT_FIXED &&
	       (index % 2 || !span_equal(root->text, root[-1].text));
}

static void scan(struct root_map *roots, struct span text, enum format format)
{
	char *spelled = get_current_dir_name();
	struct root *cwd = roots->at;

	for (size_t i = 1; i < roots->count; i++)
		if (is_candidate(roots, i) && !(format == PREPROCESSED && roots->at[i].vendor) &&
		    !(format == PTX && roots->at[i].in_line_table))
			roots->at[i].embedded = has_name(roots, roots->at[i].text, text, format);
	size_t around = root_map_find_in_text(roots, cwd->text);
	bool is_a_root = around && roots->at[around].text.len == cwd->text.len;
	if (cwd->text.len > 1 && !cwd->embedded && !is_a_root)
		cwd->embedded = has_name(roots, cwd->text, text, format);
	if (spelled && !span_equal(span_of_text(spelled), cwd->text))
		cwd->embedded |= has_name(roots, span_of_text(spelled), text, format);
	free(spelled);
}

void embedded_scan_arguments(struct root_map *roots, struct span arguments)
{
	scan(roots, arguments, ARGUMENTS);
}

/* ---- Intermediate files ---- */

/* Its first line names its source. */
static void scan_preprocessed(struct accesses *accesses, struct span text)
{
	struct invocation *call = accesses->call;
	struct root_map *roots = &call->entry.roots;
	const uint8_t *newline = memchr(text.data, '\n', text.len);
	struct span first_line = span_of(text.data, newline ? (size_t)(newline - text.data) : 0);

	for (size_t i = 0; i < call->entry.request.item_count && i < TRACKED_INPUTS; i++)
		if (span_has(first_line, call->inputs[i]))
			accesses->evidence.preprocessed_inputs |= (size_t)1 << i;
	scan(roots, text, PREPROCESSED);
	/* __FILE_NAME__ has no directory. */
	for (struct root *root = roots->at; root < roots->at + roots->count; root++)
		if (root->kind == ROOT_INPUT)
			root->embedded |= span_has(
				text, arena_printf(roots->arena, "\"%s",
						   basename((const char *)root->text.data)));
}

/* PTX spells a string as a list of numbers. */
static bool has_as_numbers(struct span ptx, struct span name)
{
	SCOPED(buf) numbers = { 0 };

	for (size_t i = 0; i < name.len; i++)
		buf_printf(&numbers, "%u, ", name.data[i]);
	return !buf_text(&numbers) || span_has(ptx, buf_text(&numbers));
}

/* Only a directory that was given by its whole path is spelled so in line information. */
static void scan_ptx(struct root_map *roots, struct span ptx)
{
	for (size_t i = 1; i < roots->count; i++) {
		struct root *root = &roots->at[i];
		if (!is_candidate(roots, i))
			continue;
		root->embedded = has_as_numbers(ptx, root->text);
		if (i % 2 && root_is_directory(root) && root->text.data[0] == '/')
			root->in_line_table |= has_name(roots, root->text, ptx, BINARY);
	}
	scan(roots, ptx, PTX);
}

/* It ends with the first external symbol's name; or else with a hash and a process id. */
static bool module_id_has_pid(struct span id)
{
	size_t digits = 0;

	while (digits < id.len && strchr("0123456789\n", id.data[id.len - 1 - digits]))
		digits++;
	return digits && id.len > digits + 10 && id.data[id.len - digits - 1] == '_' &&
	       id.data[id.len - digits - 10] == '_';
}

void embedded_scan_intermediate(struct accesses *accesses, const char *path)
{
	const char *ending = strrchr(path, '.');
	struct span text;

	if (!ending || !text_list_has(".ii .ptx .module_id", " ", ending))
		return;
	int r = io_map_file(path, &text);
	if (r < 0 && r != -ENOENT)
		entry_refuse(accesses->entry, BYPASS_FILE, "%s cannot be read", path);
	if (strcmp(ending, ".ii") == 0)
		scan_preprocessed(accesses, text);
	else if (strcmp(ending, ".ptx") == 0)
		scan_ptx(&accesses->entry->roots, text);
	else
		accesses->evidence.module_id_has_pid |= module_id_has_pid(text);
	io_unmap(text);
}

/* ---- Outputs ---- */

static void embed_kind(struct root_map *roots, enum root_kind kind)
{
	for (size_t i = 1; i < roots->count; i++)
		roots->at[i].embedded |= roots->at[i].kind == kind;
}

static bool is_in_generated_directory(const char *input)
{
	char dir[PATH_MAX];

	if (!realpath(input, dir))
		return false;
	path_strip_last(dir);
	return name_looks_random(dir);
}

/*
 * The symbols are named by the source's whole path. A unit with an external symbol cannot be linked
 * with a copy of itself in any case, so there a directory that was made for one run does not count.
 */
static void note_private_symbols(struct accesses *accesses)
{
	struct invocation *call = accesses->call;
	struct root_map *roots = &call->entry.roots;
	bool has_pid = accesses->evidence.module_id_has_pid;

	for (size_t i = 0; i < call->entry.request.item_count; i++) {
		const char *input = call->inputs[i];
		size_t index = root_map_find(roots, input);
		if (!has_pid && is_in_generated_directory(input))
			continue;
		roots->at->embedded |= input[0] != '/';
		if (index)
			roots->at[index].embedded = roots->at[root_twin(index)].embedded = true;
	}
	/* Two compiles of one file then differ too. */
	if (has_pid)
		embed_kind(roots, ROOT_OUTPUT);
}

/* These hold paths in forms that cannot be searched, or hashes of the whole command. */
static bool is_opaque(struct span contents)
{
	struct span sections = elf_section_names(contents);

	return span_has(sections, ".gnu.lto_") || span_has(sections, ".llvm.lto") ||
	       span_has(sections, "__nv_relfatbin") || span_starts_with(contents, "BC\xc0\xde");
}

void embedded_scan_output(struct accesses *accesses, const char *path, struct span contents)
{
	struct root_map *roots = &accesses->entry->roots;
	const char *name = basename(path);

	if (!elf_section_names(contents).len && span_has(contents, "\n.version "))
		scan_ptx(roots, contents);
	scan(roots, contents, BINARY);
	accesses->evidence.has_debug_info |= span_has(elf_section_names(contents), "debug_info");
	if (elf_exports_private_symbol(contents))
		note_private_symbols(accesses);
	/* A linker names a library's base version by its file. */
	if (elf_is_shared_library(contents) && span_find(contents, span_of(name, strlen(name) + 1)))
		embed_kind(roots, ROOT_OUTPUT);
	for (size_t i = 0; is_opaque(contents) && i < roots->count; i++)
		roots->at[i].embedded = true;
}

/* ---- The whole ---- */

static bool has_unpreprocessed_source(const struct accesses *accesses)
{
	const struct invocation *call = accesses->call;

	for (size_t i = 0; i < call->entry.request.item_count; i++)
		if (!program_input_is_compiled(call->entry.compiler, call->inputs[i]) &&
		    (i >= TRACKED_INPUTS || !(accesses->evidence.preprocessed_inputs >> i & 1)))
			return true;
	return false;
}

void embedded_settle(struct accesses *accesses, bool uses_source_location)
{
	const struct embedded_evidence *evidence = &accesses->evidence;
	struct root_map *roots = &accesses->entry->roots;
	bool unknown = has_unpreprocessed_source(accesses);

	roots->at->embedded |= evidence->has_debug_info && !roots->at->mapped;
	for (size_t i = 1; i < roots->count; i++) {
		struct root *root = &roots->at[i];
		/* A default argument takes its location from the caller, in whichever file. */
		bool located =
			uses_source_location && !name_looks_random((const char *)root->text.data);
		bool may_show = evidence->has_debug_info || (!root->vendor && (unknown || located));
		root->embedded |= root->has_source && may_show && !root->mapped;
		root->embedded |= root->in_line_table && !evidence->line_table_moves;
		/* GCC names a system header by its resolved path, if that is shorter. */
		if (i % 2 == 0 && root[-1].embedded && root[-1].text.data[0] == '/' &&
		    !root->mapped)
			root->embedded = true;
	}
}
