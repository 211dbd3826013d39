/*
 * A variant as it travels between machines, in a bundle or through the remote: compressed,
 * checksummed and perhaps signed. docs/formats.md gives the layout. Any thread may call these.
 */
#ifndef CUBIND_DAEMON_ENTRY_ENVELOPE_H
#define CUBIND_DAEMON_ENTRY_ENVELOPE_H

#include "daemon/entry/keyring.h"
#include "daemon/entry/variant.h"

/* Appends the entry, signed if the keyring has a secret key. Returns 0, -EFBIG or -ENOMEM. */
int envelope_write(struct buf *out, const struct variant *variant, const struct keyring *keyring);

/*
 * If the keyring trusts any key, the entry must be signed by one, and nothing inside is looked at
 * before that is settled. `key`, unless it is NULL, is the one that the entry was filed under.
 *
 * Returns 0; -EKEYREJECTED for a signature that is missing, foreign or false; -EBADMSG;
 * -EPROTONOSUPPORT; or -ENOMEM. The sentence has no subject: "is damaged".
 */
int envelope_open(struct variant **out, struct span entry, const uint8_t *key,
		  const struct keyring *keyring, struct why *why);

#endif
