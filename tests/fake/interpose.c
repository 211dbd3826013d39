/*
 * Preloaded into the daemon or a client, to stall, fail or watch calls that no test could reach
 * from outside. Each fault lasts while a file of its name is in the directory FAULTS.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

int sqlite3_open_v2(const char *path, void **db, int flags, const char *vfs);
int SHA256_Update(void *context, const void *data, size_t len);

static bool flag(const char *name, int flags)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%s", getenv("FAULTS"), name);
	int fd = open(path, flags | O_CLOEXEC, 0600);
	return fd >= 0 && close(fd) == 0;
}

static void stall_while(const char *name)
{
	while (flag(name, O_RDONLY)) {
		flag("stalled", O_CREAT);
		usleep(10000);
	}
}

ssize_t pread(int fd, void *out, size_t len, off_t offset)
{
	ssize_t (*next)(int, void *, size_t, off_t) = dlsym(RTLD_NEXT, "pread");
	char link[64], path[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	if (readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/slow.bundle"))
		stall_while("bundle");
	return next(fd, out, len, offset);
}

int stat(const char *path, struct stat *st)
{
	if (strstr(path, "cubind-worker"))
		stall_while("programs");
	return fstatat(AT_FDCWD, path, st, 0);
}

int lstat(const char *path, struct stat *st)
{
	if (strstr(path, "/socket"))
		stall_while("socket");
	return fstatat(AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}

/* The store opens its writer first, and its reader after that. */
/* With "constant-times", every file is on a FUSE file system that gives them all one time. */
int statx(int dir_fd, const char *path, int flags, unsigned mask, struct statx *st)
{
	int (*next)(int, const char *, int, unsigned, struct statx *) = dlsym(RTLD_NEXT, "statx");
	bool constant = flag("constant-times", O_RDONLY);
	int r = next(dir_fd, path, flags, mask, st);

	if (r == 0 && constant)
		st->stx_mtime = st->stx_ctime = (struct statx_timestamp){ .tv_sec = 1700000000 };
	return r;
}

int fstatfs(int fd, struct statfs *fs)
{
	int (*next)(int, struct statfs *) = dlsym(RTLD_NEXT, "fstatfs");
	bool constant = flag("constant-times", O_RDONLY);
	int r = next(fd, fs);

	if (r == 0 && constant)
		fs->f_type = 0x65735546;
	return r;
}

int sqlite3_open_v2(const char *path, void **db, int flags, const char *vfs)
{
	int (*next)(const char *, void **, int, const char *) = dlsym(RTLD_NEXT, "sqlite3_open_v2");
	static _Atomic int opened;

	return next(opened++ && flag("reader", O_RDONLY) ? "/none/none" : path, db, flags, vfs);
}

int SHA256_Update(void *context, const void *data, size_t len)
{
	int (*next)(void *, const void *, size_t) = dlsym(RTLD_NEXT, "SHA256_Update");

	if (len >= 1 << 20)
		flag(gettid() == getpid() ? "hashed-on-loop" : "hashed-off-loop", O_CREAT);
	return next(context, data, len);
}
