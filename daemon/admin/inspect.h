/* The commands that look at entries and misses: ls, show, explain and verify. */
#ifndef CUBIND_DAEMON_ADMIN_INSPECT_H
#define CUBIND_DAEMON_ADMIN_INSPECT_H

#include "daemon/admin/command.h"
#include "daemon/store/catalog.h"

/* Finds the one entry that a prefix names; or fails the call. */
bool inspect_resolve(struct command_call *call, const char *prefix, struct entries *found);

/* Opens a row of the reply, with the entry's cells. Pass the result to field_close. */
size_t inspect_open_row(struct command_call *call, const struct entry *entry);

/* Fails the call if the store cannot be used. */
bool inspect_find_stored(struct command_call *call, const struct entry_name *name,
			 struct entries *found);
/* NULL if there is none; and for all but the administrator, as a name is only the client's word. */
struct variant *inspect_find_bundled(struct command_call *call, const struct entry_name *name);

#endif
