/* The kernels, or the globals, of a module, and the ways in which a caller may name them. */
#ifndef CUBIND_CLIENT_GPU_SYMBOLS_H
#define CUBIND_CLIENT_GPU_SYMBOLS_H

#include "proto/util/arena.h"
#include "proto/util/table.h"

/* All zero is an empty set. Like an arena, it remembers a failed allocation. */
struct names {
	struct arena arena;
	struct buf in_order; /* of struct name * */
	struct table by_symbol;
	struct table by_expression;
};

void names_deinit(struct names *names);
bool names_failed(const struct names *names);

/* These copy their arguments, and ignore repeats. */
void names_add(struct names *names, struct span symbol);
/* Also ignores a symbol that is not in the set. */
void names_add_expression(struct names *names, const char *expression, const char *symbol);

bool names_has(const struct names *names, const char *symbol);
/* NULL past the last. */
const char *names_symbol(const struct names *names, size_t index);

/*
 * Returns how many symbols fit `wanted` best, in the order of cubind_module_kernel, and one of them
 * in *symbol. Unless that is 1, appends a line to `choices` for each that fits, or if none does,
 * for each in the set. Returns -ENOMEM on failure.
 */
long names_find(const struct names *names, const char *wanted, const char **symbol,
		struct buf *choices);

#endif
