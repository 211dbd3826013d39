/* The builtins library holds the fp16 functions, and so is part of a build. */
#include "compiler/nvrtc/nvrtc.h"
#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* NVRTC loads libnvrtc-builtins.so.MAJOR.MINOR. A wheel's libnvrtc has no minor in its name. */
static int find_builtins(struct compiler_build *build, struct why *why)
{
	const char *name = basename(build->library);
	const char *stem = strstr(name, ".alt.") ? "libnvrtc-builtins.alt" : "libnvrtc-builtins";
	char dir[PATH_MAX], wanted[64];
	int major = build->major, minor = build->minor;

	memcpy(dir, build->library, sizeof(dir));
	path_strip_last(dir);
	snprintf(wanted, sizeof(wanted), "%s.so.", stem);

	DIR *listing = build->minor < 0 ? opendir(dir) : NULL;
	if (!listing && build->minor < 0 && errno != EACCES)
		return why_set(why, -errno, "cannot list %s: %s", dir, strerror(errno));
	for (struct dirent *entry; listing && (entry = readdir(listing));) {
		int its_major, its_minor;
		version_in_name(entry->d_name, &its_major, &its_minor);
		if (text_starts_with(entry->d_name, wanted) && its_minor > minor &&
		    (build->major < 0 || its_major == build->major)) {
			major = its_major;
			minor = its_minor;
		}
	}
	if (listing)
		closedir(listing);
	if (minor < 0)
		return 0;

	build->major = major;
	build->minor = minor;
	snprintf(wanted, sizeof(wanted), "%s.so.%d.%d", stem, major, minor);
	if (path_join(build->companion, dir, wanted) < 0)
		return why_set(why, -ENAMETOOLONG, "the path of %s is too long", wanted);
	if (access(build->companion, F_OK) == 0)
		return build_id_of_library(build->companion, &build->companion_id, why);
	build->companion[0] = 0;
	return 0;
}

int nvrtc_identify(struct compiler_build *build, struct why *why)
{
	int r = find_builtins(build, why);

	if (!build->companion[0])
		build->unidentified = "has no libnvrtc-builtins beside it";
	else if (!build->companion_id.len)
		build->unidentified = "has builtins with no GNU build-id";
	return r;
}
