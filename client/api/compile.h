/* The two steps of a compile or a link: checking the caller's request, and running it. */
#ifndef CUBIND_CLIENT_API_COMPILE_H
#define CUBIND_CLIENT_API_COMPILE_H

#include "client/api/result.h"
#include "compiler/toolkit.h"

/*
 * These copy the caller's struct to `request` with struct_adopt, check it, and fill in `attempt`.
 * They run on the caller's thread, whose GPU is the one that "native" means.
 */
cubind_status compile_check(cubind_request *request, const void *given, struct attempt *attempt);
cubind_status link_check(cubind_link_request *request, const void *given, struct attempt *attempt);

bool compile_is_fatbin(const cubind_request *request, const struct attempt *attempt);

/* These return as cubind_compile does. */
cubind_status compile_run(const cubind_request *request, const struct attempt *attempt,
			  cubind_result **result);
cubind_status fatbin_compile(const cubind_request *request, const struct attempt *attempt,
			     const struct toolkit *toolkit, cubind_result **result);
cubind_status link_run(const cubind_link_request *given, const struct attempt *attempt,
		       cubind_result **result);

#endif
