/* The daemon's half of `cubinctl export` and `import`. proto/bundle.h has the fields. */
#ifndef CUBIND_DAEMON_SHARE_TRANSFER_H
#define CUBIND_DAEMON_SHARE_TRANSFER_H

#include "daemon/command.h"
#include "daemon/share/mounts.h"

/* Both belong on the write lane, and do one page or batch at a time, so others get their turn. */
void transfer_export(struct call *call, const struct keyring *keyring, struct mounts *mounts);
void transfer_import(struct call *call, const struct keyring *keyring);

#endif
