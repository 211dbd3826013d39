#include "client/entry/view.h"

#include "proto/util/io.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct shown_file {
	uint64_t device;
	uint64_t inode;
	uint64_t path_hash;
};

/* The stamp holds the answer's digest, so it changes whenever the answer does. */
static void observe_question(struct entry_view *view, const char *path, struct observation *out)
{
	*out = (struct observation){ 0 };
	out->stamp.kind = view->answer(view, path, out->digest);
	if (out->stamp.kind != PATH_FILE)
		return;
	out->has_digest = true;
	out->stamp.flags = STAMP_DIGESTED;
	out->stamp.device = UINT64_MAX;
	out->stamp.inode = text_hash(path);
	memcpy((char *)&out->stamp + offsetof(struct stamp, mount), out->digest, DIGEST_SIZE);
}

/* ---- Files ---- */

/*
 * A program's every run is a new connection, and a stamp that names no mount for good lasts only
 * as long as one. But a change time with a fraction is the kernel's own, and not an image's, so it
 * tells files apart whatever is mounted where.
 */
static void settle(struct stamp *stamp)
{
	if (stamp->kind != PATH_FILE)
		return;
	stamp->flags |= STAMP_DIGESTED;
	if (stamp->ctime_ns % 1000000000) {
		stamp->flags &= ~(uint32_t)STAMP_MOUNT_REUSABLE;
		stamp->mount = 0;
	}
}

static void stamp_file(struct entry_view *view, const char *real, struct stamp *stamp)
{
	view->disk.view.stat(&view->disk.view, real, stamp);
	settle(stamp);
}

/* Of its contents, and of whether it may be executed. */
static bool hash_file(struct entry_view *view, const char *real, struct observation *out,
		      bool *settled)
{
	SCOPED_FD fd = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat st;

	if (fd < 0)
		return false;
	*settled = stamp_shows_later_writes(fd, &out->stamp);
	bool hashed = fstat(fd, &st) == 0 && view->hash_file(fd, out->digest);
	if (hashed && (st.st_mode & S_IXUSR))
		out->digest[0] ^= 1;
	return hashed;
}

static void add_digest(struct entry_view *view, const char *real, struct observation *out)
{
	struct span key = span_of(&out->stamp, sizeof(out->stamp));
	const struct observation *known = table_get(&view->digests, key);
	bool settled = false;
	struct stamp after;

	if (known) {
		*out = *known;
		return;
	}
	out->has_digest = hash_file(view, real, out, &settled);
	stamp_file(view, real, &after);
	if (!out->has_digest || !span_equal(key, span_of(&after, sizeof(after))))
		*out = (struct observation){ .stamp.kind = PATH_ODD };
	else if (!settled)
		out->stamp.flags |= STAMP_UNSETTLED;
	else if (!(out->stamp.flags & STAMP_UNSETTLED))
		table_put(&view->digests, view->roots->arena, key,
			  ARENA_NEW(view->roots->arena, *out));
}

void entry_view_observe(struct entry_view *view, const char *path, bool whole,
			struct observation *out)
{
	char real[PATH_MAX];

	*out = (struct observation){ .stamp.kind = PATH_ODD };
	if (path[0] != '/') {
		observe_question(view, path, out);
	} else if (root_map_to_real(view->roots, path, real)) {
		stamp_file(view, real, &out->stamp);
		if (whole && out->stamp.kind == PATH_FILE)
			add_digest(view, real, out);
	}
}

bool observation_equal(const struct observation *a, const struct observation *b)
{
	const struct stamp *x = &a->stamp, *y = &b->stamp;

	if (x->kind != PATH_FILE || y->kind != PATH_FILE)
		return x->kind == y->kind;
	if (a->has_digest && b->has_digest && memcmp(a->digest, b->digest, DIGEST_SIZE) != 0)
		return false;
	/* A question's inode stands for its text, which may have been made virtual since. */
	return x->device == y->device && (x->inode == y->inode || x->device == UINT64_MAX) &&
	       x->size == y->size && x->mtime_ns == y->mtime_ns && x->ctime_ns == y->ctime_ns;
}

/* ---- For the daemon ---- */

static void note_shown(struct entry_view *view, const char *path, const struct stamp *stamp)
{
	struct shown_file file = { stamp->device, stamp->inode, text_hash(path) };

	if (stamp->kind == PATH_FILE)
		buf_append(&view->shown, &file, sizeof(file));
}

bool entry_view_has_shown(const struct entry_view *view, const struct stat *file, const char *path)
{
	const struct shown_file *shown = (const struct shown_file *)view->shown.data;
	uint64_t own = text_hash(path);

	for (size_t i = 0; i < view->shown.len / sizeof(*shown); i++)
		if (shown[i].inode == file->st_ino && shown[i].device == file->st_dev &&
		    shown[i].path_hash != own)
			return true;
	return view->shown.failed;
}

static void give(struct entry_view *view, const char *path, const struct observation *now,
		 struct stamp *stamp)
{
	const struct observation *was = table_get(&view->expected, span_of_text(path));

	*stamp = now->stamp;
	note_shown(view, path, stamp);
	if (!was || observation_equal(was, now))
		return;
	*stamp = (struct stamp){ .kind = PATH_ODD };
	why_set(&view->view.why, 0, "%s", path);
}

static void view_stat(struct file_view *files, const char *path, struct stamp *stamp)
{
	struct entry_view *view = CONTAINER_OF(files, struct entry_view, view);
	const struct observation *was = table_get(&view->expected, span_of_text(path));
	struct observation now;

	entry_view_observe(view, path, was && was->has_digest, &now);
	give(view, path, &now, stamp);
}

static void view_read(struct file_view *files, const char *path, struct stamp *stamp,
		      struct buf *out)
{
	struct entry_view *view = CONTAINER_OF(files, struct entry_view, view);
	struct observation now;

	entry_view_observe(view, path, true, &now);
	give(view, path, &now, stamp);
	if (stamp->kind == PATH_FILE)
		buf_append(out, now.digest, DIGEST_SIZE);
}

/* The disk's view visits each directory once. */
static bool view_stat_many(struct file_view *files, const char *const *paths, size_t count,
			   struct stamp *stamps)
{
	struct entry_view *view = CONTAINER_OF(files, struct entry_view, view);
	SCOPED(arena) scratch = { 0 };
	const char **reals = arena_array(&scratch, count, sizeof(*reals));
	size_t *places = arena_array(&scratch, count, sizeof(*places)), found = 0;
	struct stamp *taken = arena_array(&scratch, count, sizeof(*taken));
	bool ok = !scratch.failed && !view->expected.count;
	char real[PATH_MAX];

	for (size_t i = 0; ok && i < count; i++) {
		if (paths[i][0] != '/' || !root_map_to_real(view->roots, paths[i], real)) {
			view_stat(files, paths[i], &stamps[i]);
			continue;
		}
		reals[found] = arena_text(&scratch, real);
		places[found++] = i;
	}
	ok = ok && !scratch.failed &&
	     view->disk.view.stat_many(&view->disk.view, reals, found, taken);
	for (size_t i = 0; ok && i < found; i++) {
		settle(&taken[i]);
		stamps[places[i]] = taken[i];
		note_shown(view, paths[places[i]], &taken[i]);
	}
	return ok;
}

void entry_view_init(struct entry_view *view, const struct root_map *roots)
{
	*view = (struct entry_view){
		.view = { .stat = view_stat, .read = view_read, .stat_many = view_stat_many },
		.roots = roots
	};
	disk_view_init(&view->disk, &view->no_paths, false);
}
