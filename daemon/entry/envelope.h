/*
 * A variant as it travels between machines, in a bundle or through the remote: compressed,
 * checksummed and perhaps signed. docs/formats.md gives the layout. Any thread may call these.
 */
#ifndef CUBIND_DAEMON_ENTRY_ENVELOPE_H
#define CUBIND_DAEMON_ENTRY_ENVELOPE_H

#include "daemon/entry/keyring.h"
#include "daemon/entry/variant.h"

/*
 * Appends the entry. Only what was compiled here is signed with the keyring's secret key. Any other
 * entry keeps the signature that it came with, so that it falls when that key is revoked.
 *
 * Returns 0, -EFBIG or -ENOMEM; or -EKEYREJECTED, with nothing appended, for an entry that is
 * revoked, or would go without a signature though there is a secret key.
 */
int envelope_write(struct buf *out, const struct variant *variant, const struct keyring *keyring);

/*
 * If the keyring trusts any key, the entry must be signed by one, and nothing inside is looked at
 * before that is settled. `key`, unless it is NULL, is the one that the entry was filed under.
 *
 * The variant's source is FROM_BUNDLE, with its signer.
 *
 * Returns 0; -EKEYREJECTED for a signature that is missing, foreign or false; -EBADMSG;
 * -EPROTONOSUPPORT; or -ENOMEM. The sentence has no subject: "is damaged".
 */
int envelope_open(struct variant **out, struct span entry, const uint8_t *key,
		  const struct keyring *keyring, struct why *why);

/* Why an entry in a bundle or the remote was passed over. All zero if none was. */
struct passed_over {
	int error; /* as envelope_open gave it */
	bool in_remote;
};

#endif
