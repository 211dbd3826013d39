/* Whole reads and writes on a blocking descriptor. */
#ifndef CUBIND_PROTO_UTIL_IO_H
#define CUBIND_PROTO_UTIL_IO_H

#include "proto/util/bytes.h"

/* The type of a local descriptor that is closed when its block is left, unless it is negative. */
#define SCOPED_FD __attribute__((cleanup(io_close))) int
/* Leaves errno as it was. */
void io_close(const int *fd);

/* Returns 0 or -errno. */
int io_write(int fd, struct span bytes);

/* Appends exactly `len` bytes from that offset. Returns 0, -ENODATA past the end, or -errno. */
int io_read_at(int fd, uint64_t offset, size_t len, struct buf *out);

/* Maps a regular file for reading. Returns 0 or -errno. */
int io_map_file(const char *path, struct span *contents);
void io_unmap(struct span contents);

/* The file appears whole or not at all. `temporary` is a template for mkstemp beside it. */
bool io_write_by_rename(const char *path, char *temporary, struct span contents);

struct dated_file {
	int64_t written_ns;
	uint64_t size;
	char name[64];
};

/* Appends a struct dated_file for each of a directory's files, the latest written first. */
void io_list_by_time(const char *dir, struct buf *files);
/*
 * Makes a new private file to append to, and its directory if need be. The oldest files there go,
 * so that it keeps within both limits. Returns a descriptor, or -1 with errno set.
 */
int io_create_among_latest(const char *path, size_t most_files, uint64_t most_bytes);

#endif
