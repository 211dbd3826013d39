#include "daemon/ahead/manifest.h"

#include "daemon/entry/key.h"
#include "daemon/entry/label.h"
#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"
#include "proto/limits.h"
#include "proto/roots.h"
#include "proto/row.h"
#include "proto/service.h"

#include <stdlib.h>
#include <string.h>

#define AGE_MAX 4
#define ROOTS_BYTES_MAX MIB

enum item_tag {
	ITEM_TAG_ITEM = 1, /* holds the others */
	ITEM_TAG_ENTRY = 2, /* its key, then its id */
	ITEM_TAG_AGE = 3,
	ITEM_TAG_ROOTS = 4,
};

enum {
	ASKED,
	OTHERS
};

#define ITEM_OF(member) CONTAINER_OF(member, struct manifest_item, link)

void manifest_init(struct manifest *manifest)
{
	*manifest = (struct manifest){ 0 };
	list_init(&manifest->lists[ASKED]);
	list_init(&manifest->lists[OTHERS]);
}

static void item_free(void *item)
{
	blob_unref(((struct manifest_item *)item)->roots);
	free(item);
}

void manifest_deinit(struct manifest *manifest)
{
	table_deinit(&manifest->items, item_free);
}

static void set_roots(struct manifest *manifest, struct manifest_item *item, struct span roots)
{
	manifest->roots_bytes -= blob_span(item->roots).len;
	blob_unref(item->roots);
	bool fits = roots.len && manifest->roots_bytes + roots.len <= ROOTS_BYTES_MAX;
	item->roots = fits ? blob_new(roots) : NULL;
	manifest->roots_bytes += blob_span(item->roots).len;
}

static void drop(struct manifest *manifest, struct manifest_item *item)
{
	set_roots(manifest, item, span_of(NULL, 0));
	list_remove(&item->link);
	item_free(table_remove(&manifest->items, span_of(item->key, DIGEST_SIZE)));
}

struct manifest_item *manifest_find(const struct manifest *manifest, const uint8_t *key)
{
	return table_get(&manifest->items, span_of(key, DIGEST_SIZE));
}

static struct manifest_item *append(struct manifest *manifest, const uint8_t *key,
				    const uint8_t *id)
{
	struct manifest_item *item = must(calloc(1, sizeof(*item)));

	memcpy(item->key, key, DIGEST_SIZE);
	memcpy(item->id, id, DIGEST_SIZE);
	list_init(&item->link);
	list_append(&manifest->lists[OTHERS], &item->link);
	must_succeed(table_add(&manifest->items, span_of(item->key, DIGEST_SIZE), item));
	return item;
}

struct manifest_item *manifest_add(struct manifest *manifest, const struct variant *variant)
{
	struct manifest_item *item = manifest_find(manifest, variant->key);
	struct list *others = &manifest->lists[OTHERS];

	if (item || (manifest->items.count == MANIFEST_KEYS_MAX && list_empty(others)))
		return item;
	if (manifest->items.count == MANIFEST_KEYS_MAX)
		drop(manifest, ITEM_OF(others->prev));
	return append(manifest, variant->key, variant->id);
}

/* Where toolchains and packages are installed is the same on every node, and is nobody's secret. */
static bool is_installed(const char *dir)
{
	static const char *const system[] = { "/usr/", "/opt/", NULL };

	return text_starts_with_any(dir, system) ||
	       (strstr(dir, "/site-packages") && !strstr(dir, "/home/"));
}

static void put_installed_roots(struct buf *out, const struct variant *variant, struct span message)
{
	SCOPED(arena) arena = { 0 };
	struct roots roots = roots_read(message, &arena);
	size_t needed = 0;

	for (size_t i = 1; i < roots.count && i <= 64; i++) {
		bool kept = is_installed(roots.at[i]) && trace_reads_under(&variant->trace, i);
		field_put_text(out, TAG_ROOT, kept ? roots.at[i] : "");
		needed = kept ? out->len : needed;
	}
	out->len = out->failed ? 0 : needed;
}

bool manifest_note_asked(struct manifest *manifest, struct manifest_item *item,
			 const struct variant *variant, const struct submission *submission)
{
	SCOPED(buf) roots = { 0 };

	if (item->asked)
		return false;
	item->asked = true;
	memcpy(item->id, variant->id, DIGEST_SIZE);
	put_installed_roots(&roots, variant, submission->message);
	set_roots(manifest, item, buf_span(&roots));
	list_append(&manifest->lists[ASKED], &item->link);
	return true;
}

static uint64_t age_after_start(const struct manifest_item *item)
{
	return item->asked ? 0 : item->age + 1;
}

void manifest_begin_start(struct manifest *manifest)
{
	for (struct list *link; (link = list_pop(&manifest->lists[OTHERS]));)
		list_append(&manifest->lists[ASKED], link);
	list_for_each (link, &manifest->lists[ASKED]) {
		struct manifest_item *item = ITEM_OF(link);
		item->age = age_after_start(item);
		item->asked = false;
		list_append(&manifest->lists[OTHERS], link);
		if (item->age > AGE_MAX)
			drop(manifest, item);
	}
}

static struct span entry_of(const struct manifest_item *item)
{
	return span_of(item, offsetof(struct manifest_item, id) + DIGEST_SIZE);
}

void manifest_put_entries(const struct manifest *manifest, struct buf *out)
{
	for (size_t i = 0; i < COUNT_OF(manifest->lists); i++)
		list_for_each (link, &manifest->lists[i])
			buf_append(out, entry_of(ITEM_OF(link)).data, entry_of(ITEM_OF(link)).len);
}

/* ---- As an entry ---- */

static struct request request_for(const char *const *service)
{
	return (struct request){ .kind = REQUEST_ADAPTER,
				 .compiler = MANIFEST_LABEL "-1",
				 .cwd = "",
				 .name = MANIFEST_LABEL,
				 .names = service,
				 .name_count = 1 };
}

void manifest_key(uint8_t key[DIGEST_SIZE], const char *service)
{
	struct request request = request_for(&service);
	SCOPED(buf) encoded = { 0 };

	request_encode(&request, &encoded);
	key_of_request(key, span_of(must(encoded.data), encoded.len));
}

/* Its one file has the service's name. */
static bool find_file(const struct variant *variant, struct result_file *file)
{
	struct reader files = reader_of(blob_span(variant->result));

	return strcmp(row_text(variant->label, "kind"), MANIFEST_LABEL) == 0 &&
	       result_next_file(&files, file);
}

const char *manifest_service(const struct variant *variant)
{
	struct result_file file;

	return find_file(variant, &file) ? file.name : NULL;
}

static uint64_t fingerprint_of(struct span entry, uint64_t age)
{
	return short_digest_of(entry, span_of(&age, sizeof(age)));
}

uint64_t manifest_merge(struct manifest *manifest, const struct variant *stored)
{
	struct result_file file = { 0 };
	uint64_t fingerprint = 0;
	struct span entry, roots;
	struct field field;

	find_file(stored, &file);
	struct reader reader = reader_of(file.data);
	for (size_t i = 0; i < MANIFEST_KEYS_MAX && field_next(&reader, &field); i++) {
		uint64_t age = fields_number(field.value, ITEM_TAG_AGE, 0);
		if (field.tag != ITEM_TAG_ITEM || field.value.len > ROOTS_BYTES_MAX ||
		    age > AGE_MAX || !fields_find(field.value, ITEM_TAG_ENTRY, &entry) ||
		    entry.len != (size_t)2 * DIGEST_SIZE)
			continue;
		fingerprint += fingerprint_of(entry, age);
		struct manifest_item *item = manifest_find(manifest, entry.data);
		if (item && age < item->age)
			item->age = age;
		if (item || manifest->items.count == MANIFEST_KEYS_MAX)
			continue;
		item = append(manifest, entry.data, entry.data + DIGEST_SIZE);
		item->age = age;
		if (fields_find(field.value, ITEM_TAG_ROOTS, &roots))
			set_roots(manifest, item, roots);
	}
	return fingerprint;
}

static uint64_t put_item(struct buf *out, const struct manifest_item *item)
{
	struct span entry = entry_of(item);
	uint64_t age = age_after_start(item);

	if (age > AGE_MAX)
		return 0;
	size_t opened = field_open(out, ITEM_TAG_ITEM);
	field_put(out, ITEM_TAG_ENTRY, entry);
	field_put_number(out, ITEM_TAG_AGE, age);
	field_put(out, ITEM_TAG_ROOTS, blob_span(item->roots));
	field_close(out, opened);
	return fingerprint_of(entry, age);
}

uint64_t manifest_write(const struct manifest *manifest, const char *service, principal_id owner,
			struct variant **out)
{
	SCOPED(buf) items = { 0 }, result = { 0 }, label = { 0 };
	struct request request = request_for(&service);
	struct result decoded;
	uint8_t key[DIGEST_SIZE];
	uint64_t fingerprint = 0;

	for (size_t i = 0; i < COUNT_OF(manifest->lists); i++)
		list_for_each (link, &manifest->lists[i])
			fingerprint += put_item(&items, ITEM_OF(link));
	result_begin_client_made(&result, 0, 0);
	result_put_file(&result, &(struct result_file){ service, 0, buf_span(&items) });
	field_put_text(&result, RESULT_TAG_NAME, service);
	label_write(&label, &request,
		    result_decode(&decoded, buf_span(&result)) == 0 ? &decoded : NULL);
	label_put_digests(&label, &request);
	manifest_key(key, service);
	*out = NULL;
	if (!items.failed && !result.failed && !label.failed &&
	    variant_new(out, key, owner, buf_span(&label), span_of("", 0), buf_span(&result)) ==
		    0) {
		(*out)->source.arrival = FROM_COMPILE;
		(*out)->replaces = true;
	}
	return fingerprint;
}
