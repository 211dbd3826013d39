/* Allocations that are freed together. Like a buf, an arena remembers a failure. */
#ifndef CUBIND_PROTO_UTIL_ARENA_H
#define CUBIND_PROTO_UTIL_ARENA_H

#include "proto/util/bytes.h"

/* All zero is an empty arena. */
struct arena {
	struct arena_block *block;
	size_t used;
	bool failed;
};

void arena_deinit(struct arena *arena);
/* Zeroed and aligned for anything; NULL on failure. */
void *arena_array(struct arena *arena, size_t count, size_t size);
#define ARENA_NEW(arena, object) ((void *)arena_copy(arena, span_of(&(object), sizeof(object))))
/* A copy with a NUL after it, aligned likewise. NULL for NULL data, or on failure. */
char *arena_copy(struct arena *arena, struct span bytes);
char *arena_text(struct arena *arena, const char *text);
/* "" on failure. */
const char *arena_printf(struct arena *arena, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

#endif
