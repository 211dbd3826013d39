/* What the drop-in does for each function of a compiler. */
#ifndef CUBIND_CLIENT_DROPIN_FUNCTION_H
#define CUBIND_CLIENT_DROPIN_FUNCTION_H

#include "client/dropin/entry.h"
#include "compiler/compiler.h"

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

/* All that the drop-in knows of one compiler. Each is in frontends/. */
struct frontend {
	const struct compiler *compiler;
	const char *prefix; /* of its symbols */
	const struct function *functions; /* ends with one that has no name */
	const char *const *left_alone; /* ends with NULL */
	int oldest_major; /* earlier releases have not been compared with what we answer */
	int internal_error; /* the status */
	bool calls_add_to_logs;
	size_t state_size; /* of what it keeps in each shadow */
};

/* Ends with NULL. */
extern const struct frontend *const frontends[];

/* These two give NULL for what is no compiler's. The first keeps the rule in elf.h. */
const struct frontend *frontend_of_symbol(const char *symbol);
const struct frontend *frontend_of_soname(const char *soname);
/* Takes any spelling of a compiler's symbol. NULL for a function that can be left alone. */
const struct function *function_named(const char *symbol);

/* In handlers.c, for the front ends' tables. */
function_handler handle_destroy, handle_unknown, handle_unknown_getter, handle_get_size,
	handle_get_bytes;
/* For a function that takes a handle, a count and options, and runs that kind of request. */
void *handle_compile(const struct binding *binding, struct call *call, struct shadow *shadow,
		     enum request_kind kind);

#define GETTERS(name, part, get_size)                     \
	{ name, handle_get_bytes, HANDLE_FIRST, part },   \
	{                                                 \
		name "Size", get_size, HANDLE_FIRST, part \
	}

#endif
