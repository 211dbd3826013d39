#include "daemon/remote/objects.h"

#include "daemon/util/digest.h"
#include "proto/filemark.h"

#include <errno.h>
#include <openssl/rand.h>
#include <stdio.h>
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

	snprintf(name.text, sizeof(name.text), NAME_PREFIX "%s%s%s", digest_format(key).text,
		 id ? "-" : "", digest_format(id).text);
	return name;
}

/* Stops the clock: the time that checking an entry takes is not the remote's. */
static int timed(struct objects *objects, int outcome)
{
	objects->link->deadline->deadline_us = 0;
	return outcome;
}

static int get(struct objects *objects, struct name name, struct buf *out)
{
	deadline_start(objects->link->deadline);
	return timed(objects, backend_get(objects->link, name.text, out));
}

static int put(struct objects *objects, struct name name, const struct buf *bytes)
{
	if (bytes->failed)
		return why_set(&objects->why, BACKEND_REFUSED, "out of memory");
	deadline_start(objects->link->deadline);
	return timed(objects, backend_put(objects->link, name.text, buf_span(bytes)));
}

/* `id` is NULL for the entry under the key's own name. */
static bool accept_entry(struct objects *objects, const uint8_t key[DIGEST_SIZE], const uint8_t *id,
			 struct span bytes, struct variants *out)
{
	struct variant *variant = NULL;
	struct why why;
	/* With no trusted key envelope_open would take anything, as it must from a bundle. */
	int r = objects->keyring->trusted.len
			? envelope_open(&variant, bytes, key, objects->keyring, &why)
			: why_set(&why, -EKEYREJECTED, "cannot be checked");

	if (r == 0 && (id ? memcmp(id, variant->id, DIGEST_SIZE) != 0 : variant->trace.count > 0))
		r = why_set(&why, -EBADMSG, "is filed under another name");
	if (r == 0) {
		variant->next_hit_origin = ORIGIN_REMOTE;
		variant->source.arrival = FROM_REMOTE;
		variants_add(out, variant);
		return true;
	}
	variant_unref(variant);
	objects->counters->values[COUNT_REMOTE_REFUSED]++;
	objects->refusal_error =
		why_set(&objects->refusal, r, "%s %s", name_of(key, id).text, why.text);
	return false;
}

static bool split_index(struct span bytes, struct span *ids)
{
	struct why ignored;

	if (filemark_check(bytes, FILEMARK_INDEX, &ignored) < 0)
		return false;
	*ids = span_of(bytes.data + FILEMARK_SIZE, bytes.len - FILEMARK_SIZE);
	return ids->len % DIGEST_SIZE == 0 && ids->len <= OBJECTS_INDEX_MAX * DIGEST_SIZE;
}

bool objects_read_head(struct objects *objects, const uint8_t key[DIGEST_SIZE], struct span bytes,
		       struct variants *out, struct buf *ids)
{
	struct span listed;

	if (!split_index(bytes, &listed))
		return accept_entry(objects, key, NULL, bytes, out);
	buf_append(ids, listed.data, listed.len);
	return true;
}

int objects_look(struct objects *objects, const uint8_t key[DIGEST_SIZE], struct variants *out,
		 struct buf *ids)
{
	SCOPED(buf) bytes = { 0 };
	int r = get(objects, name_of(key, NULL), &bytes);

	ids->len = 0;
	/* A probe tells one bad entry from a server that has a page for every name. */
	if (r == 0 && !objects_read_head(objects, key, buf_span(&bytes), out, ids))
		return objects_probe(objects);
	return r < 0 ? r : 0;
}

int objects_fetch(struct objects *objects, const uint8_t key[DIGEST_SIZE],
		  const uint8_t id[DIGEST_SIZE], struct variants *out)
{
	SCOPED(buf) bytes = { 0 };
	int r = get(objects, name_of(key, id), &bytes);

	if (r == 0)
		accept_entry(objects, key, id, buf_span(&bytes), out);
	return r < 0 ? r : 0;
}

static int list_first(struct objects *objects, const struct variant *variant)
{
	SCOPED(buf) old = { 0 }, index = { 0 };
	struct span ids;
	int r = get(objects, name_of(variant->key, NULL), &old);

	if (r != 0 || !split_index(buf_span(&old), &ids))
		ids.len = 0;
	filemark_put(&index, FILEMARK_INDEX);
	buf_append(&index, variant->id, DIGEST_SIZE);
	for (size_t at = 0, count = 1; at < ids.len && count < OBJECTS_INDEX_MAX;
	     at += DIGEST_SIZE) {
		if (memcmp(ids.data + at, variant->id, DIGEST_SIZE) != 0) {
			buf_append(&index, ids.data + at, DIGEST_SIZE);
			count++;
		}
	}
	return r < 0 ? r : put(objects, name_of(variant->key, NULL), &index);
}

int objects_put(struct objects *objects, const struct variant *variant)
{
	bool traced = variant->trace.count > 0;
	SCOPED(buf) entry = { 0 };
	int r = envelope_write(&entry, variant, objects->keyring);

	if (r == -EKEYREJECTED)
		r = why_set(&objects->why, BACKEND_REFUSED,
			    "an entry is not this daemon's to sign");
	else if (r < 0)
		r = why_set(&objects->why, BACKEND_REFUSED, "an entry cannot be sealed: %s",
			    strerror(-r));
	else
		r = put(objects, name_of(variant->key, traced ? variant->id : NULL), &entry);
	return r == 0 && traced ? list_first(objects, variant) : r;
}

/* A daemon that only uploads may not trust its own key, or any. */
static bool is_good_copy(const struct objects *objects, const struct variant *variant,
			 struct span bytes)
{
	static const struct keyring no_keys;
	struct variant *copy;
	struct why ignored;

	if (envelope_open(&copy, bytes, variant->key, &no_keys, &ignored) < 0)
		return false;
	const uint8_t *signer = copy->source.signer;
	bool good = copy->source.is_signed && memcmp(copy->id, variant->id, DIGEST_SIZE) == 0 &&
		    (keyring_trusts(objects->keyring, signer) ||
		     memcmp(signer, objects->keyring->signer, PUBLIC_KEY_SIZE) == 0);
	variant_unref(copy);
	return good;
}

int objects_have(struct objects *objects, const struct variant *variant)
{
	SCOPED(buf) bytes = { 0 };
	struct span ids;
	int r = get(objects, name_of(variant->key, NULL), &bytes);

	if (r == 0 && variant->trace.count)
		r = split_index(buf_span(&bytes), &ids) &&
				    memmem(ids.data, ids.len, variant->id, DIGEST_SIZE)
			    ? get(objects, name_of(variant->key, variant->id), &bytes)
			    : BACKEND_ABSENT;
	if (r == 0 && !is_good_copy(objects, variant, buf_span(&bytes)))
		r = BACKEND_ABSENT;
	return r;
}

int objects_lease(struct objects *objects, const uint8_t key[DIGEST_SIZE], enum lease_action action)
{
	deadline_start(objects->link->deadline);
	return timed(objects, backend_lease(objects->link, name_of(key, NULL).text, action));
}

int objects_probe(struct objects *objects)
{
	uint8_t key[DIGEST_SIZE] = { 0 };
	SCOPED(buf) bytes = { 0 };

	/* A name that nobody can have stored, so that nobody can make a remote seem broken. */
	RAND_bytes(key, sizeof(key));
	int r = get(objects, name_of(key, NULL), &bytes);
	if (r == 0)
		return why_set(&objects->why, -EPROTO,
			       "it answers with junk, whatever it is asked for");
	return r < 0 ? r : 0;
}
