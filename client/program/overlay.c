#include "client/program/overlay.h"

#include "client/entry/root_map.h"
#include "proto/util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_MAX 40 /* as in the kernel */

/* A path that is being resolved, a component at a time. */
struct walk {
	char in_scratch[2 * PATH_MAX]; /* the scratch directory, and then `done` */
	char *done; /* what is resolved so far; empty for the root */
	size_t len;
	char rest[PATH_MAX];
	mode_t mode; /* of what is at `done`; or 0 */
	bool is_scratch; /* that is in the scratch directory */
	bool met_scratch; /* so was something on the way */
};

const char *overlay_strip(const char *scratch, const char *path)
{
	if (!path_is_within(path, span_of_text(scratch)))
		return path;
	path += strlen(scratch);
	return *path ? path : "/";
}

static mode_t mode_at(const char *path)
{
	struct stat st;

	return fstatat(OVERLAY_BYPASS_FD, path, &st, AT_SYMLINK_NOFOLLOW) == 0 ? st.st_mode : 0;
}

static void look(struct walk *walk)
{
	mode_t upper = mode_at(walk->in_scratch), lower = mode_at(walk->len ? walk->done : "/");

	/* What neither has is missing from its parent, which the disk may keep closed to us. */
	if (upper || lower)
		walk->is_scratch = upper && (!S_ISDIR(upper) || !lower);
	walk->met_scratch |= walk->is_scratch;
	walk->mode = walk->is_scratch ? upper : lower;
}

static void step(struct walk *walk, struct span component)
{
	path_fold_into(walk->done, &walk->len, component);
	walk->done[walk->len] = 0;
}

/* Puts the link's target before what is left, which is at `after`. */
static int follow_link(struct walk *walk, const char *after)
{
	char target[PATH_MAX];
	ssize_t len =
		readlinkat(OVERLAY_BYPASS_FD, walk->is_scratch ? walk->in_scratch : walk->done,
			   target, sizeof(target));

	if (len < 0)
		return -errno;
	if ((size_t)len + strlen(after) >= PATH_MAX)
		return -ENAMETOOLONG;
	stpcpy(target + len, after);
	stpcpy(walk->rest, target);
	if (target[0] == '/')
		walk->len = 0;
	step(walk, span_of_text(".."));
	look(walk);
	return 0;
}

/* Leaves in `rest` what follows a component that is no directory. */
static int resolve(struct walk *walk, unsigned flags)
{
	const char *at = walk->rest;

	look(walk);
	for (int links = 0; S_ISDIR(walk->mode) && at[strspn(at, "/")];) {
		at += strspn(at, "/");
		size_t len = strcspn(at, "/");
		if (walk->len + strlen(at) + 2 >= PATH_MAX)
			return -ENAMETOOLONG;
		step(walk, span_of(at, len));
		at += len;
		/* Its links lead elsewhere in each process. */
		if (strcmp(walk->done, "/proc") == 0) {
			walk->mode = S_IFCHR;
			walk->is_scratch = false;
			break;
		}
		look(walk);
		if (!S_ISLNK(walk->mode) || (!*at && (flags & OVERLAY_NOFOLLOW)))
			continue;
		int r = ++links > LINKS_MAX ? -ELOOP : follow_link(walk, at);
		if (r < 0)
			return r;
		at = walk->rest;
	}
	memmove(walk->rest, at, strlen(at) + 1);
	return 0;
}

/* Those that `done` passes through, and `done` itself if it is one. */
static void make_directories(struct walk *walk)
{
	for (char *slash = walk->done; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		mkdirat(OVERLAY_BYPASS_FD, walk->in_scratch, 0700);
		*slash = '/';
	}
	if (S_ISDIR(walk->mode))
		mkdirat(OVERLAY_BYPASS_FD, walk->in_scratch, 0700);
}

int overlay_resolve(const char *scratch, const char *path, unsigned flags, char out[PATH_MAX])
{
	struct walk walk = { 0 };

	if (strlen(path) >= PATH_MAX)
		return -ENAMETOOLONG;
	walk.done = stpcpy(walk.in_scratch, scratch);
	stpcpy(walk.rest, overlay_strip(scratch, path));
	int r = resolve(&walk, flags);
	if (r < 0)
		return r;

	if ((flags & OVERLAY_WRITE) && !S_ISCHR(walk.mode) &&
	    !((flags & OVERLAY_EXCLUSIVE) && walk.mode)) {
		make_directories(&walk);
		walk.is_scratch = true;
	}
	const char *found = walk.is_scratch ? walk.in_scratch : walk.done;
	if (snprintf(out, PATH_MAX, "%s%s", *found ? found : "/", walk.rest) >= PATH_MAX)
		return -ENAMETOOLONG;
	if (walk.is_scratch)
		return OVERLAY_SCRATCH;
	return walk.met_scratch || overlay_strip(scratch, path) != path ? OVERLAY_DISK
									: OVERLAY_UNCHANGED;
}
