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

#define ROOT_NAME_SIZE (sizeof(ROOT_PREFIX ROOT_PADDING) + 20)

/* A virtual root as it stands in a text. */
struct root_name {
	size_t len; /* 0 if the text does not begin with one */
	size_t index;
	int depth; /* of what is left of its padding, which a compiler may have folded ".." into */
};

struct root_name root_name_parse(struct span text);
/* The same for a text that ends with a NUL. */
struct root_name root_name_parse_text(const char *text);
/* Writes it with a NUL after it, and returns where that is. */
char *root_name_put(char *out, size_t index);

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
