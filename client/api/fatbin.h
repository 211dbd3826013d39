/* Fatbins: each arch is compiled and cached by itself, and nvFatbin packs them in this process. */
#ifndef CUBIND_CLIENT_API_FATBIN_H
#define CUBIND_CLIENT_API_FATBIN_H

#include "client/api/target.h"
#include "compiler/toolkit.h"

/* Returns as cubind_compile does. */
cubind_status fatbin_compile(const cubind_request *request, const struct target *target,
			     const struct toolkit *toolkit, cubind_result **result);

#endif
