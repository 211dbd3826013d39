/* What a record or a bundle holds, as the rows that `cubinctl ls` prints. */
#ifndef CUBIND_CLIENT_CLI_CMD_LS_FILE_H
#define CUBIND_CLIENT_CLI_CMD_LS_FILE_H

#include "proto/util/bytes.h"

/* As entries_visit. */
int file_visit(const char *path, bool (*visit)(void *context, struct span row), void *context);

#endif
