#include "client/cli/util/nvidia_cache.h"

#include "client/util/process.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define OPEN_DIRECTORIES 8

static uint64_t total; /* nftw takes no context */

bool nvidia_cache_locate(char path[PATH_MAX])
{
	char expanded[PATH_MAX], absolute[PATH_MAX];
	const char *dir = process_path_variable("CUBIND_DIR", expanded);
	struct stat st;

	/* Whoever can write there can plant code. */
	if (!dir || (stat(dir, &st) == 0 && (st.st_uid != geteuid() || (st.st_mode & S_IWOTH))))
		return false;
	return path_absolute(absolute, dir) == 0 && path_join(path, absolute, "nvidia") == 0;
}

static int add_size(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)path, (void)place;
	total += type == FTW_F ? (uint64_t)st->st_size : 0;
	return 0;
}

uint64_t nvidia_cache_size(const char *path)
{
	total = 0;
	nftw(path, add_size, OPEN_DIRECTORIES, FTW_PHYS);
	return total;
}

/* A program that is running may add or remove files meanwhile. */
static int remove_below_top(const char *path, const struct stat *st, int type, struct FTW *place)
{
	(void)st, (void)type;
	return place->level && remove(path) < 0 && errno != ENOENT && errno != ENOTEMPTY ? -1 : 0;
}

int nvidia_cache_clear(const char *path)
{
	return nftw(path, remove_below_top, OPEN_DIRECTORIES, FTW_PHYS | FTW_DEPTH) < 0 &&
			       errno != ENOENT
		       ? -errno
		       : 0;
}
