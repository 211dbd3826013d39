/* Shows the daemon the toolchains and headers of entries, so that no hit has to wait for that. */
#ifndef CUBIND_CLIENT_AHEAD_FILES_H
#define CUBIND_CLIENT_AHEAD_FILES_H

#include "client/ahead/hint.h"

/* Each file once in this process, up to a limit in all. Any thread may call it. */
void files_show(struct hint *hint);

#endif
