#include "daemon/util/blob.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <zstd.h>

struct blob *blob_new(struct span bytes)
{
	struct blob *blob = malloc(sizeof(*blob) + bytes.len);

	if (!blob)
		return NULL;
	*blob = (struct blob){ 1, bytes.len, (uint8_t *)(blob + 1), NULL };
	if (bytes.data)
		memcpy(blob->data, bytes.data, bytes.len);
	return blob;
}

struct blob *blob_adopt(struct buf *holder, struct span bytes)
{
	struct blob *blob = blob_new(holder->data ? span_of(NULL, 0) : bytes);

	if (blob && holder->data) {
		*blob = (struct blob){ 1, bytes.len, (uint8_t *)bytes.data, holder->data };
		*holder = (struct buf){ 0 };
	}
	return blob;
}

int blob_decompress(struct blob **out, struct span packed, size_t limit)
{
	unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.len);

	/* zstd's codes for an unknown size and for an error are above any limit. */
	if (size > limit)
		return -EBADMSG;
	*out = blob_new(span_of(NULL, size));
	if (!*out)
		return -ENOMEM;
	if (ZSTD_decompress((*out)->data, size, packed.data, packed.len) == size)
		return 0;
	blob_unref(*out);
	*out = NULL;
	return -EBADMSG;
}

struct blob *blob_ref(struct blob *blob)
{
	if (blob)
		blob->refs++;
	return blob;
}

void blob_unref(struct blob *blob)
{
	if (!blob || --blob->refs)
		return;
	free(blob->adopted);
	free(blob);
}

struct span blob_span(const struct blob *blob)
{
	return blob ? span_of(blob->data, blob->len) : span_of(NULL, 0);
}
