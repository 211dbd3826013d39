/*
 * What a traced program's processes did with files, in order. Each path is looked at when they
 * first come to it, while they are stopped, so a later change shows.
 */
#ifndef CUBIND_CLIENT_PROGRAM_ACCESSES_H
#define CUBIND_CLIENT_PROGRAM_ACCESSES_H

#include "client/program/invocation.h"
#include "client/program/questions.h"

/* A path, as the program spelled it, or a question of questions.h about one. */
struct access {
	const char *question; /* "" for the path itself */
	const char *path;
	struct observation seen;
	unsigned reads;
	unsigned linker_reads; /* those of them that were of a linker's input */
	bool executed;
	bool loaded; /* as a program, by the kernel */
	bool by_wrapper; /* a program that is no known tool read it, or is it */
	bool by_assembler;
	bool leads_to_root; /* it was only met on the way to a root, or is a directory like one */
};

/* A file that they made, replaced or removed. It is then theirs, and no dependency. */
struct written {
	const char *path;
	bool existed; /* before they came to it */
	bool touched; /* false for an output that was only named */
	bool replaced; /* by a removal or a rename, so a file that was there is not written to */
	bool replaced_unless_empty;
	bool exclusive; /* it was made with O_EXCL, as temporary files are */
	bool appended; /* it was opened for writing, and not truncated */
	bool was_executable;
};

/* What embedded.c has learnt from the intermediate files and the outputs. */
struct embedded_evidence {
	size_t preprocessed_inputs; /* a bit for each of the first inputs */
	bool module_id_has_pid;
	bool has_debug_info;
	bool line_table_moves; /* line_table.c has made it virtual */
	bool input_time_moves;
};

/* Whatever cannot be cached becomes the entry's refusal. */
struct accesses {
	struct invocation *call;
	struct entry *entry; /* the call's */

	struct buf order; /* pointers to each struct access */
	struct table by_path;
	struct table written; /* by absolute path */
	bool roots_are_unknown; /* a path may have come by any of them */
	bool computes_includes; /* a path may have been pieced together */
	bool depends_on_environment; /* on all of it */
	bool depends_on_processor;
	bool cannot_be_repeated; /* it has read a pipe, or somebody has signalled it */
	bool hindered; /* the tracer kept it from doing what it would do alone */
	struct embedded_evidence evidence;
	uint64_t output_bytes;

	/* Its messages are held back until it has ended, in case it has to be run again. */
	bool streams_released;
	struct buf streams; /* RESULT_TAG_STDOUT and _STDERR fields */
	size_t last_stream; /* where the latest one was opened */
	uint32_t last_stream_tag;
};

void accesses_init(struct accesses *accesses, struct invocation *call);
void accesses_deinit(struct accesses *accesses);

/* Returns NULL if the path is the program's own, or cannot reach the result. */
struct access *accesses_look(struct accesses *accesses, const char *question, const char *path);
struct access *accesses_read(struct accesses *accesses, const char *path);

enum change {
	CHANGE_CREATE, /* whatever was there is lost */
	CHANGE_RENAME_TO,
	CHANGE_OPEN, /* for writing; it is created if it is not there */
	CHANGE_OPEN_EXCLUSIVE,
	CHANGE_MODIFY,
	CHANGE_REMOVE,
};

/* Before the change is made. Returns NULL if nothing that matters is written. */
struct written *accesses_change(struct accesses *accesses, enum change change, const char *path);
/* NULL unless the path is the program's own. */
const struct written *accesses_written(const struct accesses *accesses, const char *path);

/* `tag` is RESULT_TAG_STDOUT or _STDERR. */
void accesses_print(struct accesses *accesses, uint32_t tag, struct span bytes);
/* Prints the messages so far, and holds back no more. */
void accesses_release_streams(struct accesses *accesses);

/* Whether the program could be run again, with nothing lost or shown twice. */
static inline bool accesses_allow_second_run(const struct accesses *accesses)
{
	return !accesses->cannot_be_repeated && !accesses->streams_released;
}

/* Removes the files that a program which was killed has left behind. */
void accesses_remove_new_files(const struct accesses *accesses);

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
