#include "client/ahead/compile.h"

#include "client/cache/run_log.h"
#include "compiler/compiler.h"
#include "proto/util/clock.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct hinted_view {
	struct file_view view;
	struct disk_view disk;
	const struct hint *hint;
};

/*
 * A source's temporary directory has gone, and the service is about to make another. What the last
 * compile found there without reading it is taken to be there again; a hit will check that.
 */
static void assume_as_before(const struct hinted_view *view, const char *path, struct stamp *stamp)
{
	const struct trace *trace = &view->hint->trace;
	struct root_name root = root_name_parse_text(path);

	if (stamp->kind != PATH_ABSENT || !root.len || root.index >= view->hint->paths.root_count ||
	    access((const char *)view->hint->paths.roots[root.index].data, F_OK) == 0)
		return;
	for (const struct trace_step *step = trace->steps; step < trace->steps + trace->count;
	     step++)
		if ((step->kind == PATH_DIRECTORY || step->kind == PATH_UNREAD) &&
		    strcmp(step->path, path) == 0)
			*stamp = (struct stamp){ .kind = step->kind == PATH_UNREAD ? PATH_FILE
										   : PATH_DIRECTORY,
						 .flags = STAMP_UNSETTLED,
						 .device = UINT64_MAX,
						 .inode = step->same_as };
}

static void view_stat(struct file_view *base, const char *path, struct stamp *stamp)
{
	struct hinted_view *view = CONTAINER_OF(base, struct hinted_view, view);

	view->disk.view.stat(&view->disk.view, path, stamp);
	assume_as_before(view, path, stamp);
}

static void view_read(struct file_view *base, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	struct hinted_view *view = CONTAINER_OF(base, struct hinted_view, view);

	view->disk.view.read(&view->disk.view, path, stamp, out);
	assume_as_before(view, path, stamp);
}

/* Headers that the service has yet to write would only give an error. */
static bool has_its_headers(struct hint *hint)
{
	char real[PATH_MAX];

	for (size_t root = 0; root < hint->paths.root_count; root++) {
		bool lacking = trace_reads_under(&hint->trace, root);
		for (size_t i = 0; i < hint->trace.count && lacking; i++) {
			const struct trace_step *step = &hint->trace.steps[i];
			lacking = !step->digest || root_name_parse_text(step->path).index != root ||
				  !hint_locate(hint, step, real) || access(real, F_OK) < 0;
		}
		if (lacking)
			return false;
	}
	return true;
}

/* The service has not asked for this library to be loaded, so it must be nobody else's. */
static bool identify(struct hint *hint, struct compiler_build *build)
{
	struct why ignored;
	struct stat st;

	if (!hint->library || stat(hint->library, &st) < 0 || (st.st_mode & S_IWOTH) ||
	    (st.st_uid != 0 && st.st_uid != geteuid()) ||
	    compiler_identify(build, compiler_for(hint->request.kind), hint->library, &ignored) <
		    0 ||
	    build->unidentified || strcmp(build->library, hint->library) != 0)
		return false;
	const char *id = arena_text(&hint->arena, build->id);
	if (id)
		hint->request.compiler = id;
	return id;
}

void compile_ahead(struct hint *hint)
{
	struct hinted_view view = { .view = { .stat = view_stat, .read = view_read },
				    .hint = hint };
	struct paths no_roots = { 0 };
	SCOPED(rpc_reply) served = { 0 };
	struct compiler_build build;
	struct why ignored;
	uint64_t started = monotonic_us();

	if (!identify(hint, &build) || !has_its_headers(hint))
		return;
	bool is_virtual = text_starts_with(hint->request.cwd, ROOT_PREFIX);
	disk_view_init(&view.disk, is_virtual ? &hint->paths : &no_roots, false);
	struct rpc_request rpc = { &hint->request, build.library, &view.view, view.disk.paths,
				   .flags = COMPILE_AHEAD | COMPILE_WANT_ENTRY };
	if (rpc_compile(&rpc, &served, &ignored) == 0 && served.ahead)
		run_log_add(&(struct run_event){ .origin = served.origin,
						 .ahead = served.ahead,
						 .is_work_ahead = true,
						 .compiler = build.compiler->name,
						 .name = served.name,
						 .entry = served.entry,
						 .compile_us = served.result.micros,
						 .waited_us = monotonic_us() - started });
}

static bool have_equal_options(const struct request *a, const struct request *b)
{
	bool equal = a->option_count == b->option_count;

	for (size_t i = 0; equal && i < a->option_count; i++)
		equal = strcmp(a->options[i], b->options[i]) == 0;
	return equal;
}

bool compile_follow(struct hint *hint, struct span first)
{
	const char *library = fields_text(first, TAG_LIBRARY);
	SCOPED(request) request = { 0 };
	SCOPED(arena) scratch = { 0 };
	struct span encoded;
	struct why ignored;

	if (!library || !hint->library || !fields_find(first, TAG_REQUEST, &encoded) ||
	    request_decode(&request, encoded, &ignored) < 0 || request.kind != hint->request.kind)
		return false;
	bool changed = strcmp(library, hint->library) != 0;
	hint->library = arena_text(&hint->arena, library);
	/* Equal options give the roots equal meanings. */
	struct roots roots = roots_read(first, &scratch);
	for (size_t i = 1; i < roots.count && i < hint->paths.root_count; i++) {
		if (span_equal(hint->paths.roots[i], span_of_text(roots.at[i])) ||
		    !trace_reads_under(&hint->trace, i) ||
		    !have_equal_options(&request, &hint->request))
			continue;
		hint->paths.roots[i] = span_of_text(arena_text(&hint->arena, roots.at[i]));
		changed = true;
	}
	return changed && !hint->arena.failed;
}
