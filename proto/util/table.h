/*
 * A hash table from runs of bytes to pointers. It borrows its keys, which usually lie inside the
 * values. libcubind may depend on libc alone, whose hsearch can neither grow nor remove.
 */
#ifndef CUBIND_PROTO_UTIL_TABLE_H
#define CUBIND_PROTO_UTIL_TABLE_H

#include "proto/util/arena.h"

struct table_cell {
	const uint8_t *key;
	void *value; /* NULL in a free cell */
	uint32_t key_len;
	uint32_t hash;
};

/* All zero is an empty table. */
struct table {
	struct table_cell *cells;
	size_t cap; /* zero or a power of two */
	size_t count;
};

/* Call once, before any table is filled, where keys come from other users. */
void table_seed(const uint64_t seed[2]);
/* The hash that tables use. It is no digest. */
uint32_t table_hash(struct span key);

/* Calls free_value, unless it is NULL, on each value. */
void table_deinit(struct table *table, void (*free_value)(void *));
/* Makes room for `count` entries in all. Returns 0 or -ENOMEM. */
int table_reserve(struct table *table, size_t count);
void *table_get(const struct table *table, struct span key);
/* The key must not be in the table, nor the value NULL. Returns 0 or -ENOMEM. */
int table_add(struct table *table, struct span key, void *value);
/*
 * For a table that lives in an arena, with its keys, and so needs no deinit. Returns the key's
 * copy; or NULL if the key is there already, or the value is NULL, or the arena fails.
 */
const char *table_put(struct table *table, struct arena *arena, struct span key, const void *value);
/* Returns the value that was removed, or NULL. */
void *table_remove(struct table *table, struct span key);
/* Steps through the values: start with *cursor = 0, and do not change the table meanwhile. */
void *table_next(const struct table *table, size_t *cursor);

#endif
