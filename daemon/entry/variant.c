#include "daemon/entry/variant.h"

#include "daemon/entry/withdrawn.h"
#include "proto/limits.h"
#include "proto/result.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define LABEL_MAX 65536

static void set_id(struct variant *variant)
{
	uint8_t front[DIGEST_SIZE + sizeof(variant->owner)];

	memcpy(mempcpy(front, variant->key, DIGEST_SIZE), &variant->owner, sizeof(variant->owner));
	digest_of(variant->id,
		  span_of(front, variant->owner == PRINCIPAL_ANYONE ? DIGEST_SIZE : sizeof(front)),
		  variant->trace_bytes);
}

int variant_from_head(struct variant **out, struct span head)
{
	struct variant *variant = must(calloc(1, sizeof(*variant)));
	struct span key;
	int r = 0;

	*out = NULL;
	variant->refs = 1;
	variant->next_hit_origin = ORIGIN_CACHE;
	variant->head = blob_new(head);
	head = blob_span(variant->head);
	if (!variant->head)
		r = -ENOMEM;
	else if (!fields_find(head, VARIANT_TAG_KEY, &key) || key.len != DIGEST_SIZE ||
		 !fields_find(head, VARIANT_TAG_LABEL, &variant->label) ||
		 variant->label.len > LABEL_MAX ||
		 !fields_find(head, VARIANT_TAG_TRACE, &variant->trace_bytes))
		r = -EBADMSG;
	else
		r = trace_decode(&variant->trace, variant->trace_bytes);
	if (r != 0) {
		variant_unref(variant);
		return r;
	}
	memcpy(variant->key, key.data, DIGEST_SIZE);
	variant->owner =
		(int64_t)fields_number(head, VARIANT_TAG_OWNER, (uint64_t)PRINCIPAL_ANYONE);
	set_id(variant);
	*out = variant;
	return 0;
}

int variant_set_result(struct variant *variant, struct blob *result)
{
	struct result decoded;

	if (result->len > LIMIT_RESULT || result_decode(&decoded, blob_span(result)) < 0)
		return -EBADMSG;
	variant->result = blob_ref(result);
	variant->compile_us = decoded.micros;
	variant->provisional = decoded.stand_ins > 0;
	variant->failed = decoded.status != 0;
	variant->withdrawn = entry_is_withdrawn(variant->label, &variant->trace, &decoded);
	return 0;
}

int variant_with_result(struct variant **out, const uint8_t key[DIGEST_SIZE], principal_id owner,
			struct span label, struct span trace, struct blob *result)
{
	SCOPED(buf) head = { 0 };

	*out = NULL;
	field_put(&head, VARIANT_TAG_KEY, span_of(key, DIGEST_SIZE));
	field_put(&head, VARIANT_TAG_LABEL, label);
	field_put(&head, VARIANT_TAG_TRACE, trace);
	if (owner != PRINCIPAL_ANYONE)
		field_put_number(&head, VARIANT_TAG_OWNER, (uint64_t)owner);
	int r = head.failed || !result ? -ENOMEM : variant_from_head(out, buf_span(&head));
	if (r == 0)
		r = variant_set_result(*out, result);
	if (r != 0) {
		variant_unref(*out);
		*out = NULL;
	}
	return r;
}

int variant_new(struct variant **out, const uint8_t key[DIGEST_SIZE], principal_id owner,
		struct span label, struct span trace, struct span result)
{
	struct blob *copy = blob_new(result);
	int r = variant_with_result(out, key, owner, label, trace, copy);

	blob_unref(copy);
	return r;
}

int variant_decode(struct variant **out, struct span encoded)
{
	struct span key, label, trace, result;

	*out = NULL;
	if (!fields_find(encoded, VARIANT_TAG_KEY, &key) || key.len != DIGEST_SIZE ||
	    !fields_find(encoded, VARIANT_TAG_LABEL, &label) ||
	    !fields_find(encoded, VARIANT_TAG_TRACE, &trace) ||
	    !fields_find(encoded, VARIANT_TAG_RESULT, &result) ||
	    fields_count(encoded, VARIANT_TAG_OWNER))
		return -EBADMSG;
	return variant_new(out, key.data, PRINCIPAL_ANYONE, label, trace, result);
}

void variant_encode(const struct variant *variant, struct buf *out)
{
	buf_append(out, variant->head->data, variant->head->len);
	field_put(out, VARIANT_TAG_RESULT, blob_span(variant->result));
}

bool variant_is_client_made(const struct variant *variant)
{
	return fields_count(blob_span(variant->result), RESULT_TAG_CLIENT_MADE) > 0;
}

size_t variant_memory(const struct variant *variant)
{
	return sizeof(*variant) + variant->head->len + blob_span(variant->result).len +
	       variant->trace.count * sizeof(*variant->trace.steps);
}

struct variant *variant_ref(struct variant *variant)
{
	if (variant)
		variant->refs++;
	return variant;
}

void variant_unref(struct variant *variant)
{
	if (!variant || --variant->refs)
		return;
	trace_deinit(&variant->trace);
	blob_unref(variant->head);
	blob_unref(variant->result);
	free(variant);
}

void variants_add(struct variants *list, struct variant *variant)
{
	list->at = must(reallocarray(list->at, list->count + 1, sizeof(struct variant *)));
	list->at[list->count++] = variant;
}

size_t variants_index_of(const struct variants *list, const uint8_t id[DIGEST_SIZE])
{
	size_t at = 0;

	while (at < list->count && memcmp(list->at[at]->id, id, DIGEST_SIZE) != 0)
		at++;
	return at;
}

void variants_deinit(struct variants *list)
{
	for (size_t i = 0; i < list->count; i++)
		variant_unref(list->at[i]);
	free(list->at);
	*list = (struct variants){ 0 };
}
