/* Reads the keys and the bundles that the settings name: at the start, and again on SIGHUP. */
#ifndef CUBIND_DAEMON_RELOAD_H
#define CUBIND_DAEMON_RELOAD_H

#include "daemon/cache/memcache.h"

/* These return 0 or -errno. With `lenient`, they go on past a file that cannot be read. */
int load_keys(struct keyring *keyring, const struct config *config, bool lenient, struct why *why);
int load_bundles(struct bundles *bundles, const struct config *config, bool lenient,
		 struct why *why);

/* Reads both again, off the loop. The new keys replace all of the old ones. */
void reload_start(struct memcache *memcache, struct keyring *keyring);

#endif
