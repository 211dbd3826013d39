#include "proto/util/io.h"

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
