/* cubinctl show --json */
#ifndef CUBIND_CLIENT_CLI_CMD_SHOW_JSON_H
#define CUBIND_CLIENT_CLI_CMD_SHOW_JSON_H

#include "client/cli/util/entries.h"

void show_json(struct whole_entry *entry);

#endif
