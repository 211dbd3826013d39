/*
 * Borrowed and owned runs of bytes.
 *
 * A buf remembers a failed allocation: later appends do nothing, so a writer appends freely and
 * checks `failed` once at the end.
 */
#ifndef CUBIND_PROTO_UTIL_BYTES_H
#define CUBIND_PROTO_UTIL_BYTES_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* The type of a local `struct name` on which name_deinit is called when its block is left. */
#define SCOPED(name) __attribute__((cleanup(name##_deinit))) struct name

struct span {
	const uint8_t *data;
	size_t len;
};

/* All zero is an empty buf. */
struct buf {
	uint8_t *data;
	size_t len;
	size_t cap;
	bool failed;
};

struct span span_of(const void *data, size_t len);
/* NULL gives an empty span. The NUL is not part of it. */
struct span span_of_text(const char *text);
bool span_equal(struct span a, struct span b);
/* Returns the first place where `wanted` stands, or NULL. */
const uint8_t *span_find(struct span bytes, struct span wanted);
bool span_starts_with(struct span bytes, const char *prefix);
bool span_has(struct span bytes, const char *text);

void buf_deinit(struct buf *buf);
/* Makes room for `extra` more bytes and returns where they start, or NULL. `len` stays. */
uint8_t *buf_reserve(struct buf *buf, size_t extra);
void buf_append(struct buf *buf, const void *data, size_t len);
void buf_append_text(struct buf *buf, const char *text);
void buf_printf(struct buf *buf, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buf_vprintf(struct buf *buf, const char *format, va_list args)
	__attribute__((format(printf, 2, 0)));
/* The contents with a NUL after them, which `len` does not count. NULL if the buf has failed. */
char *buf_text(struct buf *buf);
struct span buf_span(const struct buf *buf);
/* Appends all that is left in fd. Returns 0, -EFBIG past `limit` bytes, or -errno. */
int buf_read_fd(struct buf *buf, int fd, size_t limit);
int buf_read_file(struct buf *buf, const char *path, size_t limit);

/* Writes 2 * len digits and a NUL. */
void hex_encode(char *out, const uint8_t *data, size_t len);
/* FNV-1a, which is the same in every process. It is no digest. */
uint64_t text_hash(const char *text);
bool text_starts_with(const char *text, const char *prefix);
/* `prefixes` ends with NULL. */
bool text_starts_with_any(const char *text, const char *const *prefixes);
/* Whether `item` is among the parts of `list`, which may be NULL. */
bool text_list_has(const char *list, const char *separators, const char *item);

bool is_word_character(char c);
/* The identifier, keyword or number that starts at `at`, which may be empty. */
struct span word_at(const char *at);

/* Past spaces and tabs. Not strspn, which costs several times as much, as every hit calls this. */
static inline const char *text_skip_spaces(const char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

#endif
