/*
 * A scratch directory laid over the file system, with no mount and so with no privilege. A file at
 * SCRATCH/a/b stands at /a/b, and hides whatever the disk has there. A directory in it counts only
 * where the disk has none. Every write goes to the scratch directory.
 *
 * This part only resolves paths. redirect.h makes other processes go by it.
 */
#ifndef CUBIND_CLIENT_PROGRAM_OVERLAY_H
#define CUBIND_CLIENT_PROGRAM_OVERLAY_H

#include <limits.h>
#include <stdbool.h>

/* As a call's directory, which an absolute path ignores, this keeps it from being redirected. */
#define OVERLAY_BYPASS_FD (-0x10001)

enum overlay_flag {
	OVERLAY_NOFOLLOW = 1 << 0, /* a link at the path's end is not followed */
	OVERLAY_WRITE = 1 << 1, /* the result is in the scratch directory, and its parent is made */
	OVERLAY_EXCLUSIVE = 1 << 2, /* with that: unless something is there, so the write fails */
};

enum overlay_place {
	OVERLAY_UNCHANGED, /* the kernel comes to the same place by the path as it was given */
	OVERLAY_DISK,
	OVERLAY_SCRATCH,
};

/*
 * `scratch` has no links in it, and `path` is absolute. Writes the path to give to the kernel.
 * Returns an enum overlay_place, or -errno. Devices and /proc are never in the scratch directory.
 */
int overlay_resolve(const char *scratch, const char *path, unsigned flags, char out[PATH_MAX]);

/* What a path of the kernel's stands for: its end, "/", or else the path itself. */
const char *overlay_strip(const char *scratch, const char *path);

#endif
