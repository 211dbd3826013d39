/* What a request is called in listings. */
#ifndef CUBIND_COMPILER_REQUEST_NAME_H
#define CUBIND_COMPILER_REQUEST_NAME_H

#include "proto/request.h"

/* Whether unrelated programs get that base name by default, as they do <null>. */
bool name_says_nothing(const char *name);
/* Whether it is one that generators give to every program, such as kernel.cu. */
bool name_is_common(const char *name);

/*
 * The program's base name. Where that says nothing: `kernel`, unless that is empty; or else the
 * first one that the request's text shows.
 */
struct span request_name_shown(const struct request *request, struct span kernel);

#endif
