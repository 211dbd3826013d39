#include "client/record/view.h"

#include "proto/util/path.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

struct fact {
	enum path_kind kind; /* never PATH_UNREAD */
	const struct span *contents; /* of a file; NULL if they are not known yet */
	uint64_t identity; /* equal for the paths of one file */
};

static void to_absolute(char out[PATH_MAX], const struct record_call *call, const char *path)
{
	if (path[0] == '/')
		snprintf(out, PATH_MAX, "%s", path);
	else if (path_join(out, call->request.cwd, path) < 0)
		out[0] = 0;
}

/* One spelling for a path: absolute, without ".", ".." or empty components. The root is empty. */
static struct span fold_path(char out[PATH_MAX], const struct record_call *call, const char *path)
{
	size_t len = 0;

	if (path[0] != '/')
		path_fold_into(out, &len, span_of_text(call->request.cwd));
	path_fold_into(out, &len, span_of_text(path));
	return span_of(out, len);
}

static struct fact *fact_of(const struct record *record, const struct trace_step *step,
			    struct arena *arena)
{
	struct fact fact = { .kind = step->kind == PATH_UNREAD ? PATH_FILE : step->kind,
			     .contents = step->digest ? record_blob(record, step->digest) : NULL,
			     .identity = step->same_as };

	return ARENA_NEW(arena, fact);
}

static bool exists(enum path_kind kind)
{
	return kind == PATH_FILE || kind == PATH_UNREAD || kind == PATH_DIRECTORY;
}

/* "gone/../x.h" is absent where "x.h" may not be. */
static bool folds_safely(const struct trace_step *step)
{
	return exists(step->kind) || !strstr(step->path, "..");
}

static void learn_step(struct record_files *files, const struct record_call *call,
		       const struct trace_step *step)
{
	static struct fact directory = { .kind = PATH_DIRECTORY };
	char folded[PATH_MAX];
	struct span path = fold_path(folded, call, step->path);

	if (!folds_safely(step) || table_get(&files->by_path, path))
		return;
	table_put(&files->by_path, &files->arena, path,
		  fact_of(files->record, step, &files->arena));
	while (exists(step->kind) && path.len) {
		while (path.data[--path.len] != '/')
			;
		table_put(&files->by_path, &files->arena, path, &directory);
	}
}

int record_files_init(struct record_files *files, const struct record *record)
{
	/* Where calls disagree, as when a header was generated between them, more beats less. */
	static const enum path_kind order[] = { PATH_FILE, PATH_UNREAD, PATH_DIRECTORY,
						PATH_ABSENT };

	*files = (struct record_files){ .record = record };
	for (size_t turn = 0; turn < COUNT_OF(order); turn++) {
		for (size_t i = 0; i < record->call_count; i++) {
			const struct record_call *call = &record->calls[i];
			for (size_t j = 0; j < call->files.count; j++)
				if (call->files.steps[j].kind == order[turn])
					learn_step(files, call, &call->files.steps[j]);
		}
	}
	return files->arena.failed ? -ENOMEM : 0;
}

static bool in_new_toolkit(const struct record_view *view, struct span path)
{
	for (size_t i = 0; view->new_toolkit && i < view->new_toolkit->include_count; i++) {
		struct span dir = span_of_text(view->new_toolkit->include_options[i] + 2);
		if (path.len >= dir.len && memcmp(path.data, dir.data, dir.len) == 0 &&
		    (path.len == dir.len || path.data[dir.len] == '/'))
			return true;
	}
	return false;
}

/* Notes which file on this disk a path leads to. Returns the fact that first led there. */
static struct fact *learn_inode(struct record_view *view, const char *path, struct fact *fact)
{
	char absolute[PATH_MAX];
	struct stat st;

	to_absolute(absolute, view->call, path);
	if (!fact || !exists(fact->kind) || stat(absolute, &st) < 0 ||
	    S_ISDIR(st.st_mode) != (fact->kind == PATH_DIRECTORY))
		return fact;
	uint64_t inode[2] = { st.st_dev, st.st_ino };
	table_put(&view->by_inode, &view->arena, span_of(inode, sizeof(inode)), fact);
	struct fact *first = table_get(&view->by_inode, span_of(inode, sizeof(inode)));
	return first ? first : fact;
}

/* A new path may be a link to a recorded one, which #pragma once has to notice. */
static void identify(struct record_view *view, const char *real, struct fact *fact)
{
	const struct trace *own = &view->call->files;

	for (size_t i = 0; !view->inodes_taken && i < own->count; i++)
		learn_inode(view, own->steps[i].path,
			    table_get(&view->by_spelling, span_of_text(own->steps[i].path)));
	view->inodes_taken = true;
	fact->identity = view->identities++;
	fact->identity = learn_inode(view, real, fact)->identity;
}

static void read_live(struct record_view *view, const char *real, struct fact *fact)
{
	struct paths no_roots = { .arena = &view->arena };
	SCOPED(buf) contents = { 0 };
	char absolute[PATH_MAX];
	struct disk_view disk;
	struct stamp stamp;

	to_absolute(absolute, view->call, real);
	disk_view_init(&disk, &no_roots, view->call->flags & CALL_CLEAN_TEXT);
	disk.view.read(&disk.view, absolute, &stamp, &contents);
	*fact = (struct fact){ .kind = stamp.kind };
	if (stamp.kind == PATH_ODD) {
		view->view.trouble = disk.view.trouble;
		view->view.why = disk.view.why;
	}
	struct span kept = span_of(arena_copy(&view->arena, buf_span(&contents)), contents.len);
	if (stamp.kind == PATH_FILE)
		fact->contents = ARENA_NEW(&view->arena, kept);
	view->arena.failed |= contents.failed;
}

static const struct fact *look_up(struct record_view *view, const char *real)
{
	char folded[PATH_MAX];
	struct span path = fold_path(folded, view->call, real);
	const struct fact *shared =
		in_new_toolkit(view, path) ? NULL : table_get(&view->files->by_path, path);
	struct fact *fact = table_get(&view->by_spelling, span_of_text(real));
	struct fact live;

	if (!fact)
		fact = table_get(&view->by_path, path);
	if (!fact && (fact = arena_array(&view->arena, 1, sizeof(*fact)))) {
		if (shared)
			*fact = *shared;
		else
			read_live(view, real, fact);
		if (exists(fact->kind))
			identify(view, real, fact);
		table_put(&view->by_spelling, &view->arena, span_of_text(real), fact);
		if (exists(fact->kind))
			table_put(&view->by_path, &view->arena, path, fact);
	}
	if (fact && fact->kind == PATH_FILE && !fact->contents && shared)
		fact->contents = shared->contents;
	if (fact && fact->kind == PATH_FILE && !fact->contents) {
		read_live(view, real, &live);
		fact->contents = live.contents;
	}
	return fact;
}

static const struct fact *stamp_path(struct record_view *view, const char *path,
				     char real[PATH_MAX], struct stamp *stamp)
{
	int r = paths_to_real(view->paths, path, real);
	const struct fact *fact = r < 0 ? NULL : look_up(view, real);

	*stamp = (struct stamp){ .kind = PATH_ODD };
	if (r == 0 && view->arena.failed)
		r = -ENOMEM;
	if (r < 0) {
		view->view.trouble = why_set(&view->view.why, r, "%s: %s", path, strerror(-r));
		return NULL;
	}
	stamp->kind = fact->kind;
	if (exists(fact->kind)) {
		/* Made up, so the daemon must never take it to vouch for any contents. */
		stamp->flags = STAMP_UNSETTLED;
		stamp->inode = fact->identity + 1;
		stamp->size = fact->contents ? fact->contents->len : 0;
	}
	return fact;
}

static void view_stat(struct file_view *base, const char *path, struct stamp *stamp)
{
	char real[PATH_MAX];

	stamp_path(CONTAINER_OF(base, struct record_view, view), path, real, stamp);
}

static void view_read(struct file_view *base, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	struct record_view *view = CONTAINER_OF(base, struct record_view, view);
	char real[PATH_MAX];
	const struct fact *fact = stamp_path(view, path, real, stamp);

	if (stamp->kind != PATH_FILE)
		return;
	if (fact->contents && fact->contents->len <= LIMIT_HEADER) {
		buf_append(out, fact->contents->data, fact->contents->len);
		return;
	}
	*stamp = (struct stamp){ .kind = PATH_ODD };
	view->view.trouble = why_set(&view->view.why, -ENOENT,
				     "%s is neither in the record nor on this machine", real);
}

void record_view_init(struct record_view *view, const struct record_files *files,
		      const struct record_call *call, const struct toolkit *new_toolkit,
		      struct paths *paths)
{
	char folded[PATH_MAX];

	*view = (struct record_view){ .view = { .stat = view_stat, .read = view_read },
				      .files = files,
				      .call = call,
				      .new_toolkit = new_toolkit,
				      .paths = paths,
				      .identities = call->files.count };
	for (size_t i = 0; i < call->files.count; i++) {
		const struct trace_step *step = &call->files.steps[i];
		struct span path = fold_path(folded, call, step->path);
		if (in_new_toolkit(view, path))
			continue;
		struct fact *fact = fact_of(files->record, step, &view->arena);
		table_put(&view->by_spelling, &view->arena, span_of_text(step->path), fact);
		if (folds_safely(step))
			table_put(&view->by_path, &view->arena, path, fact);
	}
}
