/* Open addressing with linear probing, at most half full. */
#include "proto/util/table.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static uint64_t secret[2] = { 0x243f6a8885a308d3, 0x9e3779b97f4a7c15 };

void table_seed(const uint64_t seed[2])
{
	secret[0] ^= seed[0];
	secret[1] ^= seed[1];
}

static uint64_t fold(uint64_t a, uint64_t b)
{
	__extension__ unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint32_t table_hash(struct span key)
{
	uint64_t state = secret[1] ^ key.len;
	uint64_t words[2];

	for (; key.len > sizeof(words); key.data += sizeof(words), key.len -= sizeof(words)) {
		memcpy(words, key.data, sizeof(words));
		state = fold(words[0] ^ secret[0], words[1] ^ state);
	}
	memset(words, 0, sizeof(words));
	if (key.len)
		memcpy(words, key.data, key.len);
	return (uint32_t)fold(fold(words[0] ^ secret[0], words[1] ^ state), secret[1]);
}

void table_deinit(struct table *table, void (*free_value)(void *))
{
	for (size_t i = 0; free_value && i < table->cap; i++)
		if (table->cells[i].value)
			free_value(table->cells[i].value);
	free(table->cells);
	*table = (struct table){ 0 };
}

static void place_cell(struct table *table, struct table_cell cell)
{
	size_t at = cell.hash & (table->cap - 1);

	while (table->cells[at].value)
		at = (at + 1) & (table->cap - 1);
	table->cells[at] = cell;
	table->count++;
}

static int grow(struct table *table, size_t count, struct arena *arena)
{
	if (count * 2 <= table->cap)
		return 0;

	struct table grown = { .cap = 16 };
	while (grown.cap < count * 2)
		grown.cap *= 2;
	grown.cells = arena ? arena_array(arena, grown.cap, sizeof(*grown.cells))
			    : calloc(grown.cap, sizeof(*grown.cells));
	if (!grown.cells)
		return -ENOMEM;
	for (size_t i = 0; i < table->cap; i++)
		if (table->cells[i].value)
			place_cell(&grown, table->cells[i]);
	if (!arena)
		free(table->cells);
	*table = grown;
	return 0;
}

int table_reserve(struct table *table, size_t count)
{
	return grow(table, count, NULL);
}

static struct table_cell *find_cell(const struct table *table, struct span key)
{
	if (table->count == 0)
		return NULL;

	uint32_t hash = table_hash(key);
	for (size_t at = hash;; at++) {
		struct table_cell *cell = &table->cells[at & (table->cap - 1)];
		if (!cell->value)
			return NULL;
		if (cell->hash == hash && span_equal(span_of(cell->key, cell->key_len), key))
			return cell;
	}
}

void *table_get(const struct table *table, struct span key)
{
	struct table_cell *cell = find_cell(table, key);

	return cell ? cell->value : NULL;
}

int table_add(struct table *table, struct span key, void *value)
{
	int r = table_reserve(table, table->count + 1);

	if (r == 0)
		place_cell(table, (struct table_cell){ key.data, value, (uint32_t)key.len,
						       table_hash(key) });
	return r;
}

const char *table_put(struct table *table, struct arena *arena, struct span key, const void *value)
{
	const char *copy = value && !find_cell(table, key) ? arena_copy(arena, key) : NULL;

	if (!copy || grow(table, table->count + 1, arena) < 0)
		return NULL;
	table_add(table, span_of(copy, key.len), (void *)value);
	return copy;
}

void *table_remove(struct table *table, struct span key)
{
	struct table_cell *cell = find_cell(table, key);
	if (!cell)
		return NULL;

	void *value = cell->value;
	size_t mask = table->cap - 1;
	size_t hole = (size_t)(cell - table->cells);
	/* Pull back each later cell of the run that the hole would cut off from its home. */
	for (size_t at = (hole + 1) & mask; table->cells[at].value; at = (at + 1) & mask) {
		if (((at - table->cells[at].hash) & mask) >= ((at - hole) & mask)) {
			table->cells[hole] = table->cells[at];
			hole = at;
		}
	}
	table->cells[hole].value = NULL;
	table->count--;
	return value;
}

void *table_next(const struct table *table, size_t *cursor)
{
	while (*cursor < table->cap) {
		void *value = table->cells[(*cursor)++].value;
		if (value)
			return value;
	}
	return NULL;
}
