/* How an entry came to this daemon, and who signed it. It decides what is served and signed. */
#ifndef CUBIND_DAEMON_ENTRY_SOURCE_H
#define CUBIND_DAEMON_ENTRY_SOURCE_H

#include "daemon/entry/keyring.h"

enum entry_arrival {
	FROM_UNKNOWN, /* it was stored by a release that did not say */
	FROM_COMPILE,
	FROM_REMOTE,
	FROM_BUNDLE,
	ENTRY_ARRIVAL_COUNT
};

struct entry_source {
	enum entry_arrival arrival;
	bool is_signed; /* and the signature holds */
	bool taken_on_trust; /* it was accepted only because its signer is trusted */
	uint8_t signer[PUBLIC_KEY_SIZE];
	uint8_t signature[SIGNATURE_SIZE];
};

/* "remote", or "remote trusted SIGNER SIGNATURE" in hex, as the store keeps it. */
struct source_text {
	char text[32 + 2 * (PUBLIC_KEY_SIZE + SIGNATURE_SIZE)];
};

struct source_text source_format(const struct entry_source *source);
/* What cannot be read is FROM_UNKNOWN. */
struct entry_source source_parse(const char *text);

/* Whether it came from elsewhere, and would be refused if it came now. */
bool source_is_revoked(const struct entry_source *source, const struct keyring *keyring);
/* Whether an entry from `source` is to take the place of an equal one that is stored. */
bool source_replaces(const struct entry_source *source, const struct entry_source *stored);

/* Adds the cells "origin", "signer" and "revoked" to a row. */
void source_put_cells(const struct entry_source *source, const struct keyring *keyring,
		      struct buf *row);

#endif
