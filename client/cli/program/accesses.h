/*
 * What a traced program's processes did with files, in order. Each path is looked at when they
 * first come to it, while they are stopped, so a later change shows.
 */
#ifndef CUBIND_CLIENT_CLI_PROGRAM_ACCESSES_H
#define CUBIND_CLIENT_CLI_PROGRAM_ACCESSES_H

#include "client/cli/program/invocation.h"

/* A path, as the program spelled it, or a question of view.h about one. */
struct access {
	const char *question; /* "" for the path itself */
	const char *path;
	struct observation seen;
	bool read;
	bool executed;
	bool loaded; /* as a program, by the kernel */
	bool leads_to_root; /* it was only met on the way to a root, or is a directory like one */
};

/* A file that they made, replaced or removed. It is then theirs, and no dependency. */
struct written {
	const char *path;
	bool existed; /* before they came to it */
	bool touched; /* false for an output that was only named */
};

/* Set `call`, and call accesses_init. Whatever cannot be cached becomes its refusal. */
struct accesses {
	struct invocation *call;

	struct buf order; /* pointers to each struct access */
	struct table by_path;
	struct table written; /* by absolute path */
	bool roots_are_unknown; /* a path may have come by any of them */
	struct buf streams; /* RESULT_TAG_STDOUT and _STDERR fields */
	size_t last_stream; /* where the latest one was opened */
	uint32_t last_stream_tag;
};

void accesses_init(struct accesses *accesses);
void accesses_deinit(struct accesses *accesses);

/* Returns NULL if the path is the program's own, or cannot reach the result. */
struct access *accesses_look(struct accesses *accesses, const char *question, const char *path);
struct access *accesses_read(struct accesses *accesses, const char *path);

enum change {
	CHANGE_CREATE, /* whatever was there is lost */
	CHANGE_OPEN, /* for writing; it is created if it is not there */
	CHANGE_MODIFY,
	CHANGE_REMOVE,
};

/* Before the change is made. */
void accesses_change(struct accesses *accesses, enum change change, const char *path);
/* NULL unless the path is the program's own. */
const struct written *accesses_written(const struct accesses *accesses, const char *path);

/* `tag` is RESULT_TAG_STDOUT or _STDERR. */
void accesses_print(struct accesses *accesses, uint32_t tag, struct span bytes);

static inline size_t accesses_count(const struct accesses *accesses)
{
	return accesses->order.len / sizeof(struct access *);
}

static inline struct access *accesses_at(const struct accesses *accesses, size_t index)
{
	return ((struct access **)accesses->order.data)[index];
}

/* Whether the path lies right in one of PATH's directories. */
bool path_is_on_path(const char *path);

#endif
