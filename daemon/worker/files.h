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
	bool inherited; /* it was read when the precompiled headers were made */
	char path[];
};

/* Until this call no file exists. `inherited` is the value of JOB_TAG_INHERITED, or empty. */
void files_begin(struct stream *daemon, const struct request *request, uint64_t seed,
		 struct span inherited);

/* What is at the path, which is then in the trace. Any thread may call it. */
const struct file *files_look_up(const char *path, bool opening);

/* A number that follows from the key and the files read so far. */
uint64_t files_seed(void);

/* Completes the trace. Returns false if the result cannot depend on it. */
bool files_end(void);

#endif
