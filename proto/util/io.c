#include "proto/util/io.h"

#include "proto/util/path.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

void io_close(const int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

int io_write(int fd, struct span bytes)
{
	for (size_t done = 0; done < bytes.len;) {
		ssize_t written = write(fd, bytes.data + done, bytes.len - done);
		if (written >= 0)
			done += (size_t)written;
		else if (errno != EINTR)
			return -errno;
	}
	return 0;
}

int io_read_at(int fd, uint64_t offset, size_t len, struct buf *out)
{
	uint8_t *into = buf_reserve(out, len + 1);

	if (!into)
		return -ENOMEM;
	for (size_t done = 0; done < len;) {
		ssize_t got = pread(fd, into + done, len - done, (off_t)(offset + done));
		if (got > 0)
			done += (size_t)got;
		else if (got == 0)
			return -ENODATA;
		else if (errno != EINTR)
			return -errno;
	}
	out->len += len;
	return 0;
}

int io_map_file(const char *path, struct span *contents)
{
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct stat st;

	*contents = span_of("", 0);
	if (fd < 0)
		return -errno;
	if (fstat(fd, &st) < 0 || !S_ISREG(st.st_mode))
		return -EINVAL;
	void *data =
		st.st_size ? mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : "";
	if (data == MAP_FAILED)
		return -errno;
	*contents = span_of(data, (size_t)st.st_size);
	return 0;
}

void io_unmap(struct span contents)
{
	if (contents.len)
		munmap((void *)contents.data, contents.len);
}

bool io_write_by_rename(const char *path, char *temporary, struct span contents)
{
	int fd = mkostemp(temporary, O_CLOEXEC);

	if (fd < 0)
		return false;
	bool written = io_write(fd, contents) == 0;
	if (close(fd) == 0 && written && rename(temporary, path) == 0)
		return true;
	unlink(temporary);
	return false;
}

static int latest_first(const void *left, const void *right)
{
	const struct dated_file *a = left, *b = right;

	return (a->written_ns < b->written_ns) - (a->written_ns > b->written_ns);
}

void io_list_by_time(const char *dir, struct buf *files)
{
	DIR *listing = opendir(dir);
	struct dated_file file;
	struct stat st;

	if (!listing)
		return;
	for (const struct dirent *each; (each = readdir(listing));) {
		if (fstatat(dirfd(listing), each->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(st.st_mode))
			continue;
		file = (struct dated_file){ .size = (uint64_t)st.st_size };
		file.written_ns = st.st_mtim.tv_sec * 1000000000 + st.st_mtim.tv_nsec;
		if (snprintf(file.name, sizeof(file.name), "%s", each->d_name) <
		    (int)sizeof(file.name))
			buf_append(files, &file, sizeof(file));
	}
	closedir(listing);
	if (files->len)
		qsort(files->data, files->len / sizeof(file), sizeof(file), latest_first);
}

int io_create_among_latest(const char *path, size_t most_files, uint64_t most_bytes)
{
	char dir[PATH_MAX], old[PATH_MAX];
	SCOPED(buf) files = { 0 };
	uint64_t bytes = 0;

	snprintf(dir, sizeof(dir), "%s", path);
	path_strip_last(dir);
	mkdir(dir, 0700);
	io_list_by_time(dir, &files);
	for (size_t i = 0; i < files.len / sizeof(struct dated_file); i++) {
		const struct dated_file *file = (const struct dated_file *)files.data + i;
		bytes += file->size;
		if ((i + 1 >= most_files || bytes > most_bytes) &&
		    path_join(old, dir, file->name) == 0)
			unlink(old);
	}
	return open(path, O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}
