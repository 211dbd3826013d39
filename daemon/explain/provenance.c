#include "daemon/explain/provenance.h"

#include "proto/limits.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"
#include "proto/message.h"

/* No request that is larger could be compressed to what the store keeps. */
#define WHOLE_MAX (8 * MIB)

/* Beside TAG_OUTLINE and TAG_REQUEST. */
enum provenance_tag {
	PROVENANCE_TAG_UID = 1,
	PROVENANCE_TAG_PLACES = 2,
};

static const char *hex_digest(struct arena *arena, struct span contents)
{
	uint8_t digest[DIGEST_SIZE];

	digest_of(digest, contents, span_of(NULL, 0));
	return must(arena_text(arena, digest_format(digest).text));
}

static void put_outline(struct buf *out, const struct request *request)
{
	struct request outline = *request;
	SCOPED(arena) arena = { 0 };
	struct request_item *items =
		must(arena_array(&arena, request->item_count + 1, sizeof(*items)));

	if (request->source)
		outline.source = hex_digest(&arena, span_of_text(request->source));
	for (size_t i = 0; i < request->item_count; i++) {
		items[i] = request->items[i];
		if (!request_type(request)->client_made)
			items[i].data = span_of_text(hex_digest(&arena, items[i].data));
	}
	outline.items = items;
	size_t opened = field_open(out, TAG_OUTLINE);
	request_encode(&outline, out);
	field_close(out, opened);
}

static void put_places(struct buf *out, struct span message, const char *cwd)
{
	size_t opened = field_open(out, PROVENANCE_TAG_PLACES);
	struct reader reader = reader_of(message);
	struct field field;

	field_put_text(out, TAG_CWD, cwd);
	while (field_next(&reader, &field) && out->len - opened < MIB)
		if (field.tag == TAG_LIBRARY || field.tag == TAG_ROOT)
			field_put(out, field.tag, field.value);
	field_close(out, opened);
}

size_t provenance_write(struct buf *out, struct span message, const struct request *request,
			principal_id viewer, const char *cwd)
{
	struct span encoded;

	field_put_number(out, PROVENANCE_TAG_UID, (uint64_t)viewer);
	put_places(out, message, cwd);
	put_outline(out, request);

	size_t brief = out->len;
	if (fields_find(message, TAG_REQUEST, &encoded) && encoded.len <= WHOLE_MAX)
		field_put(out, TAG_REQUEST, encoded);
	return out->failed ? 0 : brief;
}

static void read_request(struct request *request, struct span bytes, enum message_tag tag)
{
	struct span encoded;
	struct why ignored;

	if (fields_find(bytes, tag, &encoded) && request_decode(request, encoded, &ignored) < 0)
		*request = (struct request){ 0 };
}

void provenance_read(struct provenance *provenance, struct span bytes, principal_id viewer)
{
	*provenance = (struct provenance){ 0 };
	read_request(&provenance->outline, bytes, TAG_OUTLINE);
	read_request(&provenance->whole, bytes, TAG_REQUEST);

	bool own = viewer == PRINCIPAL_ANYONE ||
		   (uint64_t)viewer == fields_number(bytes, PROVENANCE_TAG_UID, UINT64_MAX);
	if (own && fields_find(bytes, PROVENANCE_TAG_PLACES, &provenance->places))
		provenance->roots = roots_read(provenance->places, &provenance->arena);
}

void provenance_deinit(struct provenance *provenance)
{
	request_deinit(&provenance->outline);
	request_deinit(&provenance->whole);
	arena_deinit(&provenance->arena);
	*provenance = (struct provenance){ 0 };
}
