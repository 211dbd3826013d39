/*
 * What the drop-in exports for a compiler's own plug-in, which calls it through ctypes. It is not
 * a stable interface: client/triton/ is installed with it, and repeats these declarations.
 *
 * Each lookup has a thread, which keeps its lease alive while the caller compiles.
 */
#ifndef CUBIND_CLIENT_DROPIN_PLUGIN_H
#define CUBIND_CLIENT_DROPIN_PLUGIN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct plugin_file {
	const char *name;
	const void *data;
	size_t size;
};

struct plugin_request {
	const char *kind; /* its label */
	const char *name;
	const char *option; /* or NULL */
	const struct plugin_file *inputs; /* all else that is in the key, each a short text */
	size_t input_count;
	const char *obstacle; /* why it is not to be cached; or NULL */
	bool alone; /* it waits for nobody else's result */
};

enum plugin_state {
	PLUGIN_PENDING,
	PLUGIN_HIT,
	PLUGIN_LEASED,
	PLUGIN_REFUSED,
};

/* Copies the request. Returns NULL if that compiler is not to be cached at all. */
struct plugin_lookup *cubind_plugin_open(const struct plugin_request *request);
/* For a fifth of a second at most, so that the caller can see to its signals. */
enum plugin_state cubind_plugin_wait(struct plugin_lookup *lookup);
/* Steps through a hit's files, which last as long as the lookup. */
bool cubind_plugin_next_file(struct plugin_lookup *lookup, struct plugin_file *file);
/* What the caller has compiled. `shared` is its kernel's dynamic shared memory. */
void cubind_plugin_put(struct plugin_lookup *lookup, const struct plugin_file *files, size_t count,
		       uint64_t shared);
/* Counts the lookup, and frees it. A lease with nothing put is given up. */
void cubind_plugin_close(struct plugin_lookup *lookup);

#endif
