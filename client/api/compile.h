/* cubind_compile and cubind_link, for requests that struct_adopt has copied. */
#ifndef CUBIND_CLIENT_API_COMPILE_H
#define CUBIND_CLIENT_API_COMPILE_H

#include "client/api/target.h"
#include "compiler/toolkit.h"

/* These check the pointers in a request and settle its arch, on the caller's own thread. */
cubind_status compile_check(const cubind_request *request, struct target *target,
			    struct attempt *attempt);
cubind_status link_check(const cubind_link_request *request, struct target *target,
			 struct attempt *attempt);

bool compile_is_fatbin(const cubind_request *request, const struct target *target);

cubind_status compile_run(const cubind_request *request, const struct target *target,
			  const struct attempt *attempt, cubind_result **result);
cubind_status link_run(const cubind_link_request *request, const struct target *target,
		       const struct attempt *attempt, cubind_result **result);

#endif
