#include "daemon/util/blob.h"

#include <stdlib.h>
#include <string.h>

struct blob *blob_new(struct span bytes)
{
	struct blob *blob = malloc(sizeof(*blob) + bytes.len);

	if (!blob)
		return NULL;
	blob->refs = 1;
	blob->len = bytes.len;
	if (bytes.data)
		memcpy(blob->data, bytes.data, bytes.len);
	return blob;
}

struct blob *blob_ref(struct blob *blob)
{
	blob->refs++;
	return blob;
}

void blob_unref(struct blob *blob)
{
	if (blob && --blob->refs == 0)
		free(blob);
}

struct span blob_span(const struct blob *blob)
{
	return blob ? span_of(blob->data, blob->len) : span_of(NULL, 0);
}
