/*
 * What the drop-in exports for client/adapters/, which calls it through ctypes. It is no stable
 * interface: the two are installed together, and core.py repeats these declarations.
 *
 * Each lookup has a thread, which keeps its lease alive while the caller compiles.
 */
#ifndef CUBIND_CLIENT_DROPIN_ADAPTER_H
#define CUBIND_CLIENT_DROPIN_ADAPTER_H

#include "client/entry/entry.h"

struct adapter_file {
	const char *name;
	const void *data;
	size_t size;
};

/* Each list of texts ends with NULL, and each list of files with one that has no name. */
struct adapter_request {
	const char *id; /* its kind's label, a dash and a key version */
	const char *name;
	const char *option; /* or NULL */
	const struct adapter_file *inputs; /* all else that is in the key, each a short text */
	const char *const *roots; /* paths that may differ: dependencies are named from them */
	const char *const *skipped; /* the names of values that are not wanted */
	bool (*hash_file)(int fd, uint8_t digest[DIGEST_SIZE]);
	const char *obstacle; /* why it is not to be cached; or NULL */
	enum bypass bypass; /* what to count that as */
	unsigned flags; /* enum compile_flag */
};

struct adapter_result {
	const struct adapter_file *files;
	const char *const *dependencies;
	const char *value_name; /* tells it from other values of the key; or NULL */
	const char *name; /* for listings, in place of the request's; or NULL */
	uint64_t compile_us;
	uint64_t shared; /* its kernel's dynamic shared memory */
};

/* When the program began, by the wall clock. */
extern int64_t cubind_adapter_started_us;

/* It borrows the request until it is closed. Returns NULL if memory runs out. */
struct adapter_lookup *cubind_adapter_open(const struct adapter_request *request);
/* For a fifth of a second at most, so that the caller can see to its signals. */
enum entry_state cubind_adapter_wait(struct adapter_lookup *lookup);
/* Steps through a hit's files, which last as long as the lookup. */
bool cubind_adapter_next_file(struct adapter_lookup *lookup, struct adapter_file *file);
/* Stores `result`, unless it is NULL, and frees the lookup. It is counted only with `count`. */
void cubind_adapter_close(struct adapter_lookup *lookup, const struct adapter_result *result,
			  bool count);

#endif
