/* The files that a job knows of, all of which come from the daemon. */
#ifndef CUBIND_DAEMON_WORKER_FILES_H
#define CUBIND_DAEMON_WORKER_FILES_H

#include "proto/request.h"
#include "proto/stream.h"
#include "proto/trace.h"

struct file {
	enum path_kind kind; /* 0 until the daemon has said */
	uint64_t inode; /* once it is traced: counts the files and directories in the trace */
	uint64_t size;
	struct span contents; /* `data` is NULL for a file that has not been read */
	uint64_t digest; /* its start */
	bool traced;
	bool opened;
	char path[];
};

/* Until this call no file exists. */
void files_begin(struct stream *daemon, const struct request *request);
void files_set_key(struct span key);
/* Scans the source, or a stage of it, for its uses and for the paths that it will ask for. */
void files_note_source(struct span source);

/* Brings the trace up to date, and forgets the guesses that were not used, as the daemon does. */
void files_pause(void);
/* In a fork, for which the daemon numbers the inodes afresh, from the trace alone. */
void files_begin_fork(void);
/* Gives a staged compile's real name. False if a header has been looked for by that base name. */
bool files_name_program(const char *program);
/* Whether the compiler has tried to open a header with the program's base name or its inode. */
bool files_include(const char *program);

/* What is at the path, which is then in the trace. Any thread may call it. */
const struct file *files_look_up(const char *path, bool opening);

const char *files_cwd(void);
/* A number that follows from the key and the files read so far. */
uint64_t files_seed(void);

/* The enum source_use of all the texts so far. */
unsigned files_source_uses(void);

/* Completes the trace. Returns false if the result cannot depend on it. */
bool files_end(void);

#endif
