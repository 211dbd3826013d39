#include "proto/util/io.h"

#include <errno.h>
#include <unistd.h>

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
