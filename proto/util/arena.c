#include "proto/util/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_BLOCK 976 /* with its header, small enough for malloc's per-thread cache */
#define LATER_BLOCKS 32768

struct arena_block {
	struct arena_block *previous;
	size_t size;
	alignas(max_align_t) uint8_t bytes[];
};

void arena_deinit(struct arena *arena)
{
	while (arena->block) {
		struct arena_block *previous = arena->block->previous;
		free(arena->block);
		arena->block = previous;
	}
	*arena = (struct arena){ 0 };
}

static void *take(struct arena *arena, size_t size)
{
	size = (size + alignof(max_align_t) - 1) & -alignof(max_align_t);
	if (!arena->block || size > arena->block->size - arena->used) {
		size_t usual = !arena->block			       ? FIRST_BLOCK
			       : arena->block->size < LATER_BLOCKS / 4 ? 4 * arena->block->size
								       : LATER_BLOCKS;
		size_t room = size > usual ? size : usual;
		struct arena_block *block = malloc(sizeof(*block) + room);
		if (!block) {
			arena->failed = true;
			return NULL;
		}
		block->previous = arena->block;
		block->size = room;
		arena->block = block;
		arena->used = 0;
	}
	arena->used += size;
	return arena->block->bytes + arena->used - size;
}

void *arena_array(struct arena *arena, size_t count, size_t size)
{
	if (count > SIZE_MAX / 2 / size) {
		arena->failed = true;
		return NULL;
	}
	void *array = take(arena, count * size);
	return array ? memset(array, 0, count * size) : NULL;
}

char *arena_copy(struct arena *arena, struct span bytes)
{
	char *copy = bytes.data ? take(arena, bytes.len + 1) : NULL;

	if (copy) {
		memcpy(copy, bytes.data, bytes.len);
		copy[bytes.len] = 0;
	}
	return copy;
}

char *arena_text(struct arena *arena, const char *text)
{
	return arena_copy(arena, span_of_text(text));
}

const char *arena_printf(struct arena *arena, const char *format, ...)
{
	SCOPED(buf) text = { 0 };
	va_list args;

	va_start(args, format);
	buf_vprintf(&text, format, args);
	va_end(args);
	const char *kept = arena_text(arena, buf_text(&text));
	arena->failed |= !kept;
	return kept ? kept : "";
}
