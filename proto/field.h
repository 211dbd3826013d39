/*
 * The one codec: a run of fields, each a 32-bit tag, a 32-bit length and that many bytes, all
 * little-endian. Messages, keys, traces, results and stored entries are all written with it.
 *
 * Text carries its NUL, so a reader borrows strings from the message without copying them.
 */
#ifndef CUBIND_PROTO_FIELD_H
#define CUBIND_PROTO_FIELD_H

#include "proto/util/bytes.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are copied as they lie");

#define FIELD_HEADER_SIZE 8

struct field {
	uint32_t tag;
	struct span value;
};

/* Once `bad` is set, field_next returns false; check it after the loop. */
struct reader {
	struct span rest;
	bool bad;
};

void field_put(struct buf *out, uint32_t tag, struct span value);
/* The bytes and then a NUL. Unlike text, they may hold NULs of their own. */
void field_put_terminated(struct buf *out, uint32_t tag, struct span value);
/* Writes nothing for NULL. */
void field_put_text(struct buf *out, uint32_t tag, const char *text);
void field_put_number(struct buf *out, uint32_t tag, uint64_t number);
/* What is appended between the two calls becomes the value. Pass field_open's result on. */
size_t field_open(struct buf *out, uint32_t tag);
void field_close(struct buf *out, size_t opened);

struct reader reader_of(struct span bytes);
bool field_next(struct reader *reader, struct field *field);
/* For a value of the wrong form these set reader->bad, and return "", an empty span or 0. */
const char *field_text(struct reader *reader, const struct field *field);
struct span field_terminated(struct reader *reader, const struct field *field);
uint64_t field_number(struct reader *reader, const struct field *field);
/* Copies a value that must be exactly `len` bytes long. */
void field_copy(struct reader *reader, const struct field *field, void *out, size_t len);

/* The first field with that tag. An absent or malformed one gives false, NULL or `otherwise`. */
bool fields_find(struct span bytes, uint32_t tag, struct span *value);
const char *fields_text(struct span bytes, uint32_t tag);
uint64_t fields_number(struct span bytes, uint32_t tag, uint64_t otherwise);
size_t fields_count(struct span bytes, uint32_t tag);

#endif
