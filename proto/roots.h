/*
 * What a request's virtual roots (client/fs/virtual.h) stood for in its client. They play no part
 * in a hit: they let cubinctl name a file as its owner would, and find it again.
 */
#ifndef CUBIND_PROTO_ROOTS_H
#define CUBIND_PROTO_ROOTS_H

#include "proto/util/arena.h"

#define ROOT_PREFIX "/cubind/"
#define ROOT_PADDING "/_/_/_/_/_/_/_/_"
#define ROOT_PADDING_DEPTH 8

/* Steps over what is left of a root's padding, and returns its depth. */
static inline int root_skip_padding(const char **text)
{
	const char *at = *text;
	int depth = 0;

	for (; depth < ROOT_PADDING_DEPTH && at[0] == '/' && at[1] == '_'; depth++, at += 2)
		if (depth + 1 < ROOT_PADDING_DEPTH && at[2] && at[2] != '/')
			break;
	*text = at;
	return depth;
}

/* All zero where nothing is known. */
struct roots {
	const char **at; /* at[0] is the working directory, or NULL */
	size_t count;
};

/* From the TAG_CWD and each TAG_ROOT among `fields`, whose texts it borrows. */
struct roots roots_read(struct span fields, struct arena *arena);

/*
 * `text` with its virtual roots spelled for people: as the client gave them, or as
 * "<root 2>" if that is not known. A path in the working directory becomes a relative one.
 * Returns a copy in the arena, or NULL if memory runs out.
 */
const char *roots_spell(const struct roots *roots, const char *text, struct arena *arena);

#endif
