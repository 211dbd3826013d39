/* The toolkits that this process has found, remembered so that a hit searches for nothing. */
#ifndef CUBIND_CLIENT_API_TOOLKITS_H
#define CUBIND_CLIENT_API_TOOLKITS_H

#include "compiler/toolkit.h"
#include "cubind.h"

/* `where` is a request's `toolkit`, or NULL. *out lives as long as the process. */
cubind_status toolkits_get(const char *where, const struct toolkit **out);

#endif
