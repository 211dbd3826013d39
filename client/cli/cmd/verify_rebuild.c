#include "client/cli/cmd/verify_rebuild.h"

#include "client/api/toolkits.h"
#include "proto/util/path.h"
#include "proto/util/table.h"

#include <errno.h>
#include <string.h>

struct traced_file {
	struct stamp stamp;
	struct span contents;
};

struct traced_view {
	struct file_view view;
	struct whole_entry *entry;
	struct paths paths;
	const char *cwd; /* the client's; or NULL */
	struct table files; /* by the worker's path */
};

static const struct traced_file *traced_file_at(struct file_view *base, const char *path)
{
	static const struct traced_file absent = { .stamp.kind = PATH_ABSENT };
	struct traced_view *view = CONTAINER_OF(base, struct traced_view, view);
	const struct traced_file *file = table_get(&view->files, span_of_text(path));

	return file ? file : &absent;
}

static void view_stat(struct file_view *base, const char *path, struct stamp *stamp)
{
	*stamp = traced_file_at(base, path)->stamp;
}

static void view_read(struct file_view *base, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	const struct traced_file *file = traced_file_at(base, path);

	*stamp = file->stamp;
	buf_append(out, file->contents.data, file->contents.len);
}

static void take_roots(struct traced_view *view)
{
	struct whole_entry *entry = view->entry;
	const struct roots *roots = &entry->roots;

	view->paths.arena = &entry->arena;
	view->cwd = entry->request.cwd;
	if (!text_starts_with(view->cwd, ROOT_PREFIX))
		return;
	view->cwd = roots->count ? roots->at[0] : NULL;
	view->paths.roots = arena_array(&entry->arena, roots->count + 1, sizeof(struct span));
	for (size_t i = 0; view->paths.roots && i < roots->count; i++)
		view->paths.roots[view->paths.root_count++] = span_of_text(roots->at[i]);
}

/* The trace does not say whether its client converted encodings, so both ways are tried. */
static bool read_matching(const char *real, const uint8_t *digest, struct buf *contents)
{
	uint8_t found[DIGEST_SIZE];
	struct paths no_roots = { 0 };
	struct disk_view disk;
	struct stamp stamp;

	for (int clean = 0; clean < 2; clean++) {
		contents->len = 0;
		disk_view_init(&disk, &no_roots, clean);
		disk.view.read(&disk.view, real, &stamp, contents);
		if (stamp.kind != PATH_FILE || contents->failed)
			return false;
		cli_sha256(found, buf_span(contents));
		if (memcmp(found, digest, DIGEST_SIZE) == 0)
			return true;
	}
	return false;
}

static int load_contents(struct traced_view *view, const struct trace_step *step,
			 struct traced_file *file, struct why *why)
{
	char real[PATH_MAX], joined[PATH_MAX];
	SCOPED(buf) contents = { 0 };

	if (paths_to_real(&view->paths, step->path, real) < 0)
		return why_set(why, REBUILD_SKIPPED, "it is not known where %s is",
			       entry_spell(view->entry, step->path));
	bool relative = real[0] != '/' && view->cwd && path_join(joined, view->cwd, real) == 0;
	const char *path = relative ? joined : real;
	bool matches = read_matching(path, step->digest, &contents);
	if (matches)
		file->contents =
			span_of(arena_copy(&view->entry->arena, buf_span(&contents)), contents.len);
	file->stamp.size = contents.len;
	return matches ? 0
		       : why_set(why, REBUILD_SKIPPED, "%s has changed or cannot be read", path);
}

static int load_step(struct traced_view *view, const struct trace_step *step, struct why *why)
{
	struct span path = span_of_text(step->path);
	struct traced_file *file = table_get(&view->files, path);

	if (!file) {
		file = arena_array(&view->entry->arena, 1, sizeof(*file));
		if (!table_put(&view->files, &view->entry->arena, path, file))
			return -ENOMEM;
		file->stamp.kind = step->kind == PATH_UNREAD ? PATH_FILE : step->kind;
		/* Made up, so the daemon must never take it to vouch for any contents. */
		file->stamp.flags = STAMP_UNSETTLED;
		file->stamp.inode = step->same_as + 1;
	}
	return step->digest ? load_contents(view, step, file, why) : 0;
}

/* The entry's compiler may have moved, and be the one that we would use. */
static const char *library_of(const struct whole_entry *entry)
{
	const struct toolkit *toolkit;
	const char *ours = toolkits_get(NULL, &toolkit) == CUBIND_OK
				   ? toolkit_library_with_id(toolkit, entry->request.compiler)
				   : NULL;

	return ours ? ours : entry->library;
}

/* Logs are left out: they may say how long something took. */
static int compare(struct whole_entry *entry, const struct result *fresh, struct why *why)
{
	const struct result *stored = &entry->result;
	size_t count = entry->request.name_count;
	const char **names = arena_array(&entry->arena, 2 * count + 1, sizeof(*names));

	if (!names)
		return -ENOMEM;
	if (fresh->status != stored->status)
		return why_set(why, REBUILD_DIFFERS, "the compiler's status is %d, not %d",
			       fresh->status, stored->status);
	for (enum result_part part = PART_CUBIN; part < PART_COUNT; part++)
		if (stored->part_status[part] != PART_NOT_ASKED &&
		    !span_equal(fresh->parts[part], stored->parts[part]))
			return why_set(why, REBUILD_DIFFERS, "its %s differs",
				       entry_part_name(part));
	result_lowered_names(stored, names, count);
	result_lowered_names(fresh, names + count, count);
	for (size_t i = 0; i < count; i++)
		if (!span_equal(span_of_text(names[i]), span_of_text(names[count + i])))
			return why_set(why, REBUILD_DIFFERS, "the lowered name of %s differs",
				       entry->request.names[i]);
	return REBUILD_SAME;
}

static int build(struct traced_view *view, struct why *why)
{
	SCOPED(rpc_reply) served = { 0 };
	struct rpc_request rpc = { .canonical = &view->entry->request,
				   .library = library_of(view->entry),
				   .files = &view->view,
				   .flags = COMPILE_AFRESH | COMPILE_BACKGROUND };
	int r = rpc_compile(&rpc, &served, why);

	if (r > 0)
		r = REBUILD_SKIPPED;
	else if (r == 0 && served.origin != ORIGIN_COMPILED)
		r = why_set(why, REBUILD_SKIPPED, "the daemon did not compile it");
	else if (r == 0)
		r = compare(view->entry, &served.result, why);
	return r;
}

int rebuild_entry(struct whole_entry *entry, struct why *why)
{
	struct traced_view view = { .view = { .stat = view_stat, .read = view_read },
				    .entry = entry };
	int r = 0;

	if (entry->client_made)
		return why_set(why, REBUILD_SKIPPED,
			       "only the program that made it can do so again");
	if (!entry->request.kind)
		return why_set(why, REBUILD_SKIPPED, "its request is not kept");
	if (!entry->library)
		return why_set(why, REBUILD_SKIPPED, "the daemon no longer has its compiler");
	take_roots(&view);
	for (size_t i = 0; r == 0 && i < entry->trace.count; i++)
		r = load_step(&view, &entry->trace.steps[i], why);
	if (r == 0)
		r = entry->arena.failed ? -ENOMEM : build(&view, why);
	return r == -ENOMEM ? why_set(why, r, "out of memory") : r;
}
