/*
 * The paths that a run of a program is given, which stay out of its key. The program runs with the
 * real ones, so paths in its trace, messages and depfile are made virtual afterwards.
 *
 * Root 0 is the working directory, and stands before relative paths. The others come in pairs: the
 * path as it was given, and then with its links resolved, as the tools also spell it.
 */
#ifndef CUBIND_CLIENT_ENTRY_ROOT_MAP_H
#define CUBIND_CLIENT_ENTRY_ROOT_MAP_H

#include "proto/util/arena.h"

#include <limits.h>

enum root_kind {
	ROOT_DIRECTORY,
	ROOT_TOOLCHAIN, /* a directory in which the tools find files by themselves */
	ROOT_FIXED, /* likewise, but it stays real: it keeps its files from a root above it */
	ROOT_INPUT,
	ROOT_OUTPUT,
};

struct root {
	struct span text; /* with a NUL after it, and no trailing slash */
	enum root_kind kind;
	bool hidden; /* it stays in the key as it was given, and no path is matched against it */
	bool in_messages; /* root_map_hide has replaced it */
	bool vendor; /* it holds the CUDA toolkit's headers, which never compute with their paths */
	bool mapped; /* it is under the old prefix of a -ffile-prefix-map */
	bool has_source; /* the compile read text under it */
	bool embedded; /* its name reaches an output, so the entry holds for that name alone */
	bool in_line_table; /* its name is in the line information of device code */
	size_t mentioned; /* how much of its end the compile's files and options spell out */
};

/* Set the arena. Its failure stands for the map's. */
struct root_map {
	struct arena *arena;
	struct root *at;
	size_t count;
	size_t room;
};

static inline bool root_is_directory(const struct root *root)
{
	return root->kind < ROOT_INPUT;
}

/* The other root of a pair. */
static inline size_t root_twin(size_t index)
{
	return index % 2 ? index + 1 : index - 1;
}

void root_map_init(struct root_map *map, struct arena *arena);
/* Returns the index of the root with that text, which is added unless it is there. */
size_t root_map_add(struct root_map *map, struct span text, enum root_kind kind);
/* The root's virtual name, with `rest` after it. */
const char *root_map_name(const struct root_map *map, size_t index, const char *rest);

/* The innermost root that a path is at or under; or 0. */
size_t root_map_find(const struct root_map *map, const char *path);
const char *root_map_to_virtual(const struct root_map *map, const char *path);
/* Returns false if it has no such root, or the path is too long. */
bool root_map_to_real(const struct root_map *map, const char *path, char real[PATH_MAX]);

/* The innermost root that begins `rest`; or 0. A relative directory needs a slash after it. */
size_t root_map_find_in_text(const struct root_map *map, struct span rest);

/* These append the text with virtual roots in place of real ones, and the other way round. */
void root_map_hide(struct root_map *map, struct span text, struct buf *out);
void root_map_reveal(const struct root_map *map, struct span text, struct buf *out);

/* The same for one text, in the arena. */
const char *root_map_spell(const struct root_map *map, const char *text);

/* Whether `path` is `dir` or lies under it, as text. */
bool path_is_within(const char *path, struct span dir);
/* Those that are always fixed roots, to NULL. */
extern const char *const system_directories[];
/*
 * `rest` follows a fixed root. Python's packages and people's sources lie under /usr too, where no
 * tool looks for them.
 */
bool tools_may_look_in(const char *rest);
/* Whether the byte can be part of a file's name, as tools and people write one. */
bool is_name_byte(uint8_t byte);

#endif
