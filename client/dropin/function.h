/* What the drop-in does for each function of NVRTC and nvJitLink. */
#ifndef CUBIND_CLIENT_DROPIN_FUNCTION_H
#define CUBIND_CLIENT_DROPIN_FUNCTION_H

#include "client/dropin/entry.h"
#include "proto/result.h"

struct library;
struct shadow;

/* One function of one loaded library. */
struct binding {
	const struct function *function;
	struct library *library;
	void *real;
};

/* Returns as a router does. `shadow` is that of the call's handle, or NULL. */
typedef void *function_handler(const struct binding *binding, struct call *call,
			       struct shadow *shadow);

enum handle_place {
	HANDLE_FIRST, /* the first argument */
	HANDLE_POINTED_TO, /* by the first argument */
	HANDLE_NONE,
	HANDLE_ANYWHERE, /* the signature is unknown */
};

struct function {
	const char *name;
	function_handler *handle;
	enum handle_place place;
	enum result_part part; /* of a getter */
};

/* Takes any spelling, suffixed or not. NULL for a function that can be left alone. */
const struct function *function_named(const char *symbol);

/* nvrtc.c */
function_handler nvrtc_create, nvrtc_add_name, nvrtc_compile, nvrtc_lowered_name;
/* nvjitlink.c */
function_handler nvjitlink_create, nvjitlink_add_data, nvjitlink_add_file, nvjitlink_complete;
/* The status for a size getter, if the cached link has no such output; or 0. */
int nvjitlink_refuse_size(const struct binding *binding, struct shadow *shadow);

#endif
