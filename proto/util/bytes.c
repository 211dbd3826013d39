#include "proto/util/bytes.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HUGE_BUF_SIZE (16 << 20)

struct span span_of(const void *data, size_t len)
{
	return (struct span){ data, len };
}

struct span span_of_text(const char *text)
{
	return span_of(text, text ? strlen(text) : 0);
}

bool span_equal(struct span a, struct span b)
{
	return a.len == b.len && (a.len == 0 || memcmp(a.data, b.data, a.len) == 0);
}

void buf_deinit(struct buf *buf)
{
	free(buf->data);
	*buf = (struct buf){ 0 };
}

uint8_t *buf_reserve(struct buf *buf, size_t extra)
{
	if (buf->failed)
		return NULL;
	if (buf->data && extra <= buf->cap - buf->len)
		return buf->data + buf->len;

	uint8_t *data = NULL;
	size_t cap = buf->cap < 256 ? 512 : buf->cap * 2;
	if (extra <= SIZE_MAX / 2 - buf->len) {
		if (cap < buf->len + extra)
			cap = buf->len + extra;
		data = realloc(buf->data, cap);
	}
	if (!data) {
		buf->failed = true;
		return NULL;
	}
	buf->data = data;
	buf->cap = cap;
	/* Faults on small pages would take longer than filling them does. */
	if (extra >= HUGE_BUF_SIZE)
		madvise(data - (uintptr_t)data % (size_t)getpagesize(), cap, MADV_HUGEPAGE);
	return data + buf->len;
}

void buf_append(struct buf *buf, const void *data, size_t len)
{
	uint8_t *end = buf_reserve(buf, len);
	if (end && len) {
		memcpy(end, data, len);
		buf->len += len;
	}
}

void buf_append_text(struct buf *buf, const char *text)
{
	buf_append(buf, text, strlen(text));
}

void buf_vprintf(struct buf *buf, const char *format, va_list args)
{
	va_list again;
	va_copy(again, args);
	int len = vsnprintf(NULL, 0, format, again);
	va_end(again);

	char *end = len < 0 ? NULL : (char *)buf_reserve(buf, (size_t)len + 1);
	if (!end) {
		buf->failed = true;
		return;
	}
	vsnprintf(end, (size_t)len + 1, format, args);
	buf->len += (size_t)len;
}

void buf_printf(struct buf *buf, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	buf_vprintf(buf, format, args);
	va_end(args);
}

char *buf_text(struct buf *buf)
{
	uint8_t *end = buf_reserve(buf, 1);
	if (!end)
		return NULL;
	*end = 0;
	return (char *)buf->data;
}

struct span buf_span(const struct buf *buf)
{
	return span_of(buf->data, buf->len);
}

int buf_read_fd(struct buf *buf, int fd, size_t limit)
{
	for (size_t total = 0; total <= limit;) {
		uint8_t *end = buf_reserve(buf, buf->cap > buf->len ? 1 : 16384);
		if (!end)
			return -ENOMEM;
		size_t room = buf->cap - buf->len;
		ssize_t got = read(fd, end, room > limit - total ? limit - total + 1 : room);
		if (got == 0)
			return 0;
		if (got < 0 && errno != EINTR)
			return -errno;
		if (got > 0) {
			buf->len += (size_t)got;
			total += (size_t)got;
		}
	}
	return -EFBIG;
}

int buf_read_file(struct buf *buf, const char *path, size_t limit)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return -errno;
	int r = buf_read_fd(buf, fd, limit);
	close(fd);
	return r;
}

void hex_encode(char *out, const uint8_t *data, size_t len)
{
	static const char digits[] = "0123456789abcdef";

	for (size_t i = 0; i < len; i++) {
		*out++ = digits[data[i] >> 4];
		*out++ = digits[data[i] & 15];
	}
	*out = 0;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_list_has(const char *list, const char *separators, const char *item)
{
	for (size_t len; list && *list; list += len + (list[len] != 0)) {
		len = strcspn(list, separators);
		if (span_equal(span_of(list, len), span_of_text(item)))
			return true;
	}
	return false;
}

bool is_word_character(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

struct span word_at(const char *at)
{
	size_t len = 0;

	while (is_word_character(at[len]))
		len++;
	return span_of(at, len);
}

/*
 * memmem is ten times slower on short words, so it only gets the blocks that may hold one. The
 * sanitizers still check memmem's reads, which include the last bytes.
 */
__attribute__((no_sanitize("address", "undefined"))) const uint8_t *span_find(struct span bytes,
									      struct span wanted)
{
	typedef uint8_t lanes __attribute__((vector_size(16), aligned(1), may_alias));
	typedef uint64_t halves __attribute__((vector_size(16)));
	const size_t block = 4 * sizeof(lanes);
	const uint8_t *at = bytes.data, *found;

	for (; wanted.len && bytes.len >= block + wanted.len; at += block, bytes.len -= block) {
		const lanes *first = (const lanes *)at,
			    *last = (const lanes *)(at + wanted.len - 1);
		halves any = { 0 };
#pragma GCC unroll 4
		for (int i = 0; i < 4; i++)
			any |= (halves)((first[i] == wanted.data[0]) &
					(last[i] == wanted.data[wanted.len - 1]));
		if ((any[0] | any[1]) &&
		    (found = memmem(at, block + wanted.len - 1, wanted.data, wanted.len)))
			return found;
	}
	return bytes.len ? memmem(at, bytes.len, wanted.data, wanted.len) : NULL;
}

bool span_starts_with(struct span bytes, const char *prefix)
{
	return bytes.len >= strlen(prefix) && memcmp(bytes.data, prefix, strlen(prefix)) == 0;
}

bool span_has(struct span bytes, const char *text)
{
	return span_find(bytes, span_of_text(text));
}

bool text_starts_with_any(const char *text, const char *const *prefixes)
{
	while (*prefixes && !text_starts_with(text, *prefixes))
		prefixes++;
	return *prefixes;
}

uint64_t text_hash(const char *text)
{
	uint64_t hash = 0xcbf29ce484222325;

	for (; *text; text++)
		hash = (hash ^ (uint8_t)*text) * 0x100000001b3;
	return hash;
}
