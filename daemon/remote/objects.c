#include "daemon/remote/objects.h"

#include "proto/filemark.h"

#include <errno.h>
#include <openssl/rand.h>
#include <string.h>

/* A later format takes other names, so that old and new daemons can share a remote. */
#define NAME_PREFIX "v1-"

struct name {
	char text[sizeof(NAME_PREFIX "-") + 4 * DIGEST_SIZE];
};

/* `id` may be NULL. */
static struct name name_of(const uint8_t key[DIGEST_SIZE], const uint8_t *id)
{
	struct name name;
	char *end = stpcpy(name.text, NAME_PREFIX);

	hex_encode(end, key, DIGEST_SIZE);
	if (id)
		hex_encode(stpcpy(end + 2 * DIGEST_SIZE, "-"), id, DIGEST_SIZE);
	return name;
}

/* Stops the clock: the time that checking an entry takes is not the remote's. */
static int timed(struct shelf *shelf, int outcome)
{
	shelf->patience->deadline_us = 0;
	return outcome;
}

static int get(struct shelf *shelf, struct name name, struct buf *out)
{
	patience_start(shelf->patience);
	return timed(shelf, remote_get(shelf->link, name.text, out, shelf->patience, &shelf->why));
}

static int put(struct shelf *shelf, struct name name, const struct buf *bytes)
{
	if (bytes->failed)
		return why_set(&shelf->why, REMOTE_REFUSED, "out of memory");
	patience_start(shelf->patience);
	return timed(shelf, remote_put(shelf->link, name.text, buf_span(bytes), shelf->patience,
				       &shelf->why));
}

/* `id` is NULL for the entry under the key's own name. */
static bool accept_entry(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], const uint8_t *id,
			 struct span bytes, struct variants *out)
{
	struct variant *variant = NULL;
	struct why why;
	/* With no trusted key seal_open would take anything, as it must from a bundle. */
	int r = shelf->keyring->trusted.len ? seal_open(&variant, bytes, key, shelf->keyring, &why)
					    : why_set(&why, -EKEYREJECTED, "cannot be checked");

	if (r == 0 && (id ? memcmp(id, variant->id, DIGEST_SIZE) != 0 : variant->trace.count > 0))
		r = why_set(&why, -EBADMSG, "is filed under another name");
	if (r == 0) {
		variant->origin = ORIGIN_REMOTE;
		variants_add(out, variant);
		return true;
	}
	variant_unref(variant);
	shelf->counters->values[COUNT_REMOTE_REFUSED]++;
	why_set(&shelf->refusal, r, "%s %s", name_of(key, id).text, why.text);
	return false;
}

static bool split_index(struct span bytes, struct span *ids)
{
	struct why ignored;

	if (filemark_check(bytes, FILEMARK_INDEX, &ignored) < 0)
		return false;
	*ids = span_of(bytes.data + FILEMARK_SIZE, bytes.len - FILEMARK_SIZE);
	return ids->len % DIGEST_SIZE == 0 && ids->len <= SHELF_INDEX_MAX * DIGEST_SIZE;
}

bool shelf_read_head(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], struct span bytes,
		     struct variants *out, struct buf *ids)
{
	struct span listed;

	if (!split_index(bytes, &listed))
		return accept_entry(shelf, key, NULL, bytes, out);
	buf_append(ids, listed.data, listed.len);
	return true;
}

int shelf_look(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], struct variants *out,
	       struct buf *ids)
{
	struct buf bytes = { 0 };
	int r = get(shelf, name_of(key, NULL), &bytes);

	ids->len = 0;
	bool refused = r == 0 && !shelf_read_head(shelf, key, buf_span(&bytes), out, ids);
	buf_deinit(&bytes);
	/* Is it one bad entry, or a server that has a page for every name? */
	if (refused)
		return shelf_probe(shelf);
	return r < 0 ? r : 0;
}

int shelf_fetch(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], const uint8_t id[DIGEST_SIZE],
		struct variants *out)
{
	struct buf bytes = { 0 };
	int r = get(shelf, name_of(key, id), &bytes);

	if (r == 0)
		accept_entry(shelf, key, id, buf_span(&bytes), out);
	buf_deinit(&bytes);
	return r < 0 ? r : 0;
}

static int list_first(struct shelf *shelf, const struct variant *variant)
{
	struct buf old = { 0 }, index = { 0 };
	struct span ids;
	int r = get(shelf, name_of(variant->key, NULL), &old);

	if (r != 0 || !split_index(buf_span(&old), &ids))
		ids.len = 0;
	filemark_put(&index, FILEMARK_INDEX);
	buf_append(&index, variant->id, DIGEST_SIZE);
	for (size_t at = 0, count = 1; at < ids.len && count < SHELF_INDEX_MAX; at += DIGEST_SIZE) {
		if (memcmp(ids.data + at, variant->id, DIGEST_SIZE) != 0) {
			buf_append(&index, ids.data + at, DIGEST_SIZE);
			count++;
		}
	}
	if (r >= 0)
		r = put(shelf, name_of(variant->key, NULL), &index);
	buf_deinit(&index);
	buf_deinit(&old);
	return r;
}

int shelf_put(struct shelf *shelf, const struct variant *variant)
{
	bool traced = variant->trace.count > 0;
	struct buf entry = { 0 };
	int r = seal_variant(&entry, variant, shelf->keyring);

	if (r < 0)
		r = why_set(&shelf->why, REMOTE_REFUSED, "an entry cannot be sealed: %s",
			    strerror(-r));
	else
		r = put(shelf, name_of(variant->key, traced ? variant->id : NULL), &entry);
	buf_deinit(&entry);
	return r == 0 && traced ? list_first(shelf, variant) : r;
}

int shelf_lease(struct shelf *shelf, const uint8_t key[DIGEST_SIZE], enum lease_action action,
		unsigned milliseconds)
{
	patience_start(shelf->patience);
	return timed(shelf, remote_lease(shelf->link, name_of(key, NULL).text, action, milliseconds,
					 shelf->patience, &shelf->why));
}

int shelf_probe(struct shelf *shelf)
{
	uint8_t key[DIGEST_SIZE] = { 0 };
	struct buf bytes = { 0 };

	/* A name that nobody can have stored, so that nobody can make a remote seem broken. */
	RAND_bytes(key, sizeof(key));
	int r = get(shelf, name_of(key, NULL), &bytes);
	buf_deinit(&bytes);
	if (r == 0)
		return why_set(&shelf->why, -EPROTO,
			       "it answers with junk, whatever it is asked for");
	return r < 0 ? r : 0;
}
