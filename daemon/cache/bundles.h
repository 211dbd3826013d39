/*
 * The bundles that --bundle names. Each is opened once and only ever read, with no lock and no
 * mapping: a file that is cut short under the daemon gives a miss, not a SIGBUS.
 */
#ifndef CUBIND_DAEMON_CACHE_BUNDLES_H
#define CUBIND_DAEMON_CACHE_BUNDLES_H

#include "daemon/util/counters.h"
#include "daemon/entry/envelope.h"
#include "proto/trace.h"

/* Set the first two members. Once the bundles are all added, any thread may search or swap them. */
struct bundles {
	const struct keyring *keyring;
	struct counters *counters;

	struct open_bundle *at;
	size_t count;
	struct buf places; /* an array of struct bundled_entry, by key */
};

/* Borrows the path. Returns 0; or -errno, and lists it as absent for `cubinctl doctor`. */
int bundles_add(struct bundles *bundles, const char *path, struct why *why);
void bundles_log_absent(const struct bundles *bundles);
/* Exchanges their files. Blocks until no other thread is reading one. */
void bundles_swap(struct bundles *bundles, struct bundles *other);
void bundles_deinit(struct bundles *bundles);

size_t bundles_entry_count(const struct bundles *bundles);

bool bundles_is_mounted(const struct bundles *bundles, const char *path);

struct bundle_health {
	const char *path;
	struct why trouble; /* why it could not be opened; or empty */
	size_t entries;
	bool rewritten; /* the file that is open has changed */
	bool replaced; /* its path leads elsewhere, or nowhere */
	bool stalled; /* its file system does not answer */
	bool bad_entries; /* a lookup has met one */
};

/* Blocks, for two seconds at most. False past the last bundle. */
bool bundles_look_at(struct bundles *bundles, size_t index, struct bundle_health *out);

/* From the index in memory. */
bool bundles_may_have(const struct bundles *bundles, const uint8_t key[DIGEST_SIZE]);

/*
 * Adds the key's variants that `out` lacks. Bad entries are counted and passed over. A bundle whose
 * file system stalls blocks this once, for two seconds, and is skipped until it answers.
 * Returns 0, or why an entry of that key was passed over.
 */
int bundles_find(struct bundles *bundles, const uint8_t key[DIGEST_SIZE], struct variants *out);

#endif
