/* The standard headers that NVRTC lacks. client/std_headers has their text. */
#ifndef CUBIND_CLIENT_API_STD_HEADERS_H
#define CUBIND_CLIENT_API_STD_HEADERS_H

#include "client/api/result.h"

/* "-IDIRECTORY"; or NULL if they are not installed. */
const char *std_headers_option(void);

/* If the compile failed for want of one of them, or of libcu++, says in its log what to do. */
void std_headers_advise(cubind_result *result, uint32_t flags, int cuda_major);

#endif
