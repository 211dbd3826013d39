#include "proto/bundle.h"

#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TAIL_SIZE (sizeof(uint64_t) + DIGEST_SIZE)

static int unreadable(int r, struct why *why)
{
	return why_set(why, r, "cannot be read: %s", strerror(-r));
}

static int damaged(struct why *why)
{
	return why_set(why, -EBADMSG, "is damaged or cut short: its index does not hold");
}

static bool rows_fill(const struct bundle *bundle, uint64_t room)
{
	for (size_t i = 0; i < bundle->count; i++) {
		if (bundle->rows[i].size > room || bundle->rows[i].size > LIMIT_ENTRY)
			return false;
		room -= bundle->rows[i].size;
	}
	return room == 0;
}

static int read_index(struct bundle *bundle, uint64_t size, bundle_digest_fn *digest_of_bytes,
		      struct why *why)
{
	struct buf *bytes = &bundle->storage;
	uint8_t digest[DIGEST_SIZE];
	uint64_t count;
	int r = io_read_at(bundle->fd, 0, size < FILEMARK_SIZE ? size : FILEMARK_SIZE, bytes);

	if (r < 0)
		return unreadable(r, why);
	r = filemark_check(buf_span(bytes), FILEMARK_BUNDLE, why);
	if (r < 0)
		return r;
	if (size < FILEMARK_SIZE + TAIL_SIZE)
		return damaged(why);

	uint64_t room = size - FILEMARK_SIZE - TAIL_SIZE;
	bytes->len = 0;
	r = io_read_at(bundle->fd, size - TAIL_SIZE, sizeof(count), bytes);
	if (r < 0)
		return unreadable(r, why);
	memcpy(&count, bytes->data, sizeof(count));
	if (count > LIMIT_BUNDLE_ENTRIES || count * sizeof(struct bundle_row) > room)
		return damaged(why);

	size_t len = count * sizeof(struct bundle_row);
	bytes->len = 0;
	r = io_read_at(bundle->fd, size - TAIL_SIZE - len, len + TAIL_SIZE, bytes);
	if (r < 0)
		return unreadable(r, why);
	digest_of_bytes(digest, span_of(bytes->data, len + sizeof(count)));
	bundle->rows = (const struct bundle_row *)bytes->data;
	bundle->count = count;
	if (memcmp(digest, bytes->data + len + sizeof(count), DIGEST_SIZE) != 0 ||
	    !rows_fill(bundle, room - len))
		return damaged(why);
	return 0;
}

int bundle_open(struct bundle *bundle, const char *path, bundle_digest_fn *digest_of_bytes,
		struct why *why)
{
	struct stat st;
	int r;

	*bundle = (struct bundle){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) };
	if (bundle->fd < 0 || fstat(bundle->fd, &st) < 0)
		r = unreadable(-errno, why);
	else if (!S_ISREG(st.st_mode))
		r = why_set(why, -EINVAL, "is not a regular file");
	else
		r = read_index(bundle, (uint64_t)st.st_size, digest_of_bytes, why);
	return r < 0 ? why_set(why, r, "%s %s", path, why->text) : 0;
}

void bundle_close(struct bundle *bundle)
{
	if (bundle->fd >= 0)
		close(bundle->fd);
	buf_deinit(&bundle->storage);
	*bundle = (struct bundle){ .fd = -1 };
}

void bundle_finish_index(struct buf *rows, bundle_digest_fn *digest_of_bytes)
{
	uint64_t count = rows->len / sizeof(struct bundle_row);
	uint8_t digest[DIGEST_SIZE];

	buf_append(rows, &count, sizeof(count));
	digest_of_bytes(digest, buf_span(rows));
	buf_append(rows, digest, sizeof(digest));
}
