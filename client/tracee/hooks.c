#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS

#include "client/tracee/hooks.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define WRITE_BUFFER_SIZE (1 << 20)

char *__realpath_chk(const char *path, char *resolved, size_t size);
FILE *_IO_fopen(const char *path, const char *mode);
/* Before glibc 2.34, only a tool that is linked to libdl has it. */
#pragma weak dlsym

/*
 * GCC resolves the path of each system header, which libc does a link at a time: 24,000 calls for
 * CUB. The kernel does it in one, and the tracer then sees the path as it was spelled.
 */
char *realpath(const char *path, char *resolved)
{
	char name[32], found[PATH_MAX];
	int fd = open(path, O_PATH | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	snprintf(name, sizeof(name), "/proc/self/fd/%d", fd);
	ssize_t len = readlinkat(UNTRACED_FD, name, found, sizeof(found) - 1);
	close(fd);
	if (len <= 0 || found[0] != '/') {
		errno = ENOENT;
		return NULL;
	}
	found[len] = 0;
	return resolved ? memcpy(resolved, found, (size_t)len + 1) : strdup(found);
}

char *__realpath_chk(const char *path, char *resolved, size_t size)
{
	(void)size;
	return realpath(path, resolved);
}

char *canonicalize_file_name(const char *path)
{
	return realpath(path, NULL);
}

static int is_device(const char *path)
{
	return strncmp(path, "/dev/", strlen("/dev/")) == 0;
}

static FILE *next_fopen(const char *path, const char *mode)
{
	FILE *(*next)(const char *, const char *) = dlsym ? dlsym(RTLD_NEXT, "fopen64") : NULL;

	return next ? next(path, mode) : _IO_fopen(path, mode);
}

/* Every write is two stops, and the preprocessor's 10 MB would go in 4 KiB at a time. */
FILE *fopen(const char *path, const char *mode)
{
	static char buffer[WRITE_BUFFER_SIZE];
	static _Atomic int taken;
	FILE *file = next_fopen(path, mode);

	if (file && mode[0] == 'w' && !is_device(path) && !taken++)
		setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	return file;
}

/*
 * GNU as seeks as it writes, so a large buffer would not help it. It fails if a write does, so its
 * writes to a new object need not be traced.
 */
FILE *fopen64(const char *path, const char *mode)
{
	const char *name = program_invocation_short_name, *dash = strrchr(name, '-');
	FILE *file = next_fopen(path, mode);

	if (!file || mode[0] != 'w' || strcmp(dash ? dash + 1 : name, "as") != 0 || is_device(path))
		return file;
	int moved = fcntl(fileno(file), F_DUPFD_CLOEXEC, UNTRACED_WRITE_FD);
	if (moved >= 0) {
		close(fileno(file));
		file->_fileno = moved;
	}
	return file;
}

static struct tm *marked_date(void)
{
	static struct tm date;
	int saved = errno;

	errno = access(CLOCK_MARK, F_OK) < 0 ? saved : errno;
	return &date;
}

struct tm *localtime(const time_t *time)
{
	tzset();
	return localtime_r(time, marked_date());
}

struct tm *gmtime(const time_t *time)
{
	return gmtime_r(time, marked_date());
}
