/* The copies of compilers that the program has loaded. */
#ifndef CUBIND_CLIENT_DROPIN_LIBRARY_H
#define CUBIND_CLIENT_DROPIN_LIBRARY_H

#include "client/cache/cache.h"
#include "client/dropin/function.h"
#include "client/dropin/scope.h"

/* Never freed, and keeps its library loaded. */
struct library {
	struct library *next;
	const struct link_map *image;
	void *handle;
	const struct frontend *frontend;
	struct library_identity *_Atomic identity;
	atomic_bool exposed; /* the program holds a function of it that we do not stand before */
	atomic_ullong checked_loads; /* scope_load_count when all imports were last found known */
};

/* NULL unless the address lies in a compiler's shared library. */
struct library *library_at(const void *address);

/* Whether there is any in the process. */
bool library_any_loaded(void);

/* The function that the caller's reference to a versioned symbol stands for; or NULL. */
void *library_resolve(const struct symbol *symbol, const void *caller);

/* The build to compile with; or NULL, with the reason why the cache cannot answer for it. */
const struct compiler_build *library_build(struct library *library, struct refusal *refusal);

#endif
