/*
 * The world as a compiler sees it. This executable defines the libc calls through which NVRTC
 * and nvJitLink reach files, the clock and the process id, and the loader binds them to ours.
 * Files come from the daemon, and everything else is fixed or follows from the request.
 */

/* Fortified headers would define some of these functions themselves. */
#undef _FORTIFY_SOURCE

#include "daemon/worker/files.h"
#include "daemon/worker/guards.h"
#include "daemon/worker/staging.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <sys/stat.h>

static bool exists(const struct file *file)
{
	if (file->kind == PATH_FILE || file->kind == PATH_DIRECTORY)
		return true;
	errno = file->kind == PATH_DENIED ? EACCES : ENOENT;
	return false;
}

static const struct file *look_up(const char *path, bool opening)
{
	const struct file *file = staging_look_up(path, opening);

	return file ? file : files_look_up(path, opening);
}

static int stat_path(const char *path, struct stat *st)
{
	const struct file *file = look_up(path, false);

	if (!exists(file))
		return -1;
	*st = (struct stat){ .st_dev = 1,
			     .st_ino = file->inode,
			     .st_mode = file->kind == PATH_FILE ? S_IFREG | 0644 : S_IFDIR | 0755,
			     .st_nlink = 1,
			     .st_size = (off_t)file->size,
			     .st_blksize = 4096 };
	return 0;
}

static ssize_t read_directory(void *cookie, char *out, size_t len)
{
	(void)cookie;
	memset(out, 0, len);
	errno = EISDIR;
	return -1;
}

static FILE *open_path(const char *path, const char *mode)
{
	if (mode[0] != 'r' || strchr(mode, '+'))
		job_abort(FAILURE_UNCACHEABLE, "the compiler wanted to write a file");

	const struct file *file = look_up(path, true);
	if (!exists(file))
		return NULL;
	if (file->kind == PATH_DIRECTORY)
		return fopencookie(NULL, "r", (cookie_io_functions_t){ .read = read_directory });
	staging_note_header(file->contents);
	FILE *stream = fmemopen((void *)file->contents.data, file->contents.len, "r");
	/* It is read a byte at a time, by one thread, and libc would lock it for each. */
	if (stream)
		__fsetlocking(stream, FSETLOCKING_BYCALLER);
	return stream;
}

static char *working_directory(char *out, size_t size)
{
	const char *cwd = files_cwd();

	if (!out)
		return strdup(cwd);
	if (strlen(cwd) < size)
		return memcpy(out, cwd, strlen(cwd) + 1);
	errno = ERANGE;
	return NULL;
}

/* Libraries built against glibc before 2.33 call this for stat. */
static int versioned_stat(int version, const char *path, struct stat *st)
{
	(void)version;
	return stat_path(path, st);
}

static time_t fixed_time(time_t *out)
{
	if (out)
		*out = 0;
	return 0;
}

/*
 * A unit with nothing externally visible has the process id in its private symbols, to keep them
 * apart from other units'. NVRTC asks after it has read every header, so ours can follow from the
 * key and those headers: unlike -frandom-seed, it tells two variants of one key apart.
 */
static pid_t derived_pid(void)
{
	staging_note_getpid();
	return (pid_t)((files_seed() ^ files_seed() >> 32) & INT32_MAX);
}

static long guarded_mmap(void *at, size_t len, int protection, int flags, int fd, off_t offset)
{
	long address = syscall(SYS_mmap, at, len, protection, flags, fd, offset);
	if (address == -1 && errno == ENOMEM)
		guards_granted(NULL);
	return address;
}

HOOK(mmap, guarded_mmap);
HOOK(mmap64, guarded_mmap);
HOOK(stat, stat_path);
HOOK(stat64, stat_path);
HOOK(__xstat, versioned_stat);
HOOK(__xstat64, versioned_stat);
HOOK(fopen, open_path);
HOOK(fopen64, open_path);
HOOK(getcwd, working_directory);
HOOK(time, fixed_time);
HOOK(getpid, derived_pid);
