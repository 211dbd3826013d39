/*
 * Between the daemon and cubind-worker.
 *
 *     cubind-worker COMPILER LIBRARY COMPILER-ID MEMORY-LIMIT sandbox|no-sandbox
 *
 * is a fork server: it loads one compiler build and forks a child for each job. It never sees a
 * request. Descriptor 3 carries struct control, a packet each.
 *
 * A job has a socket of its own, with the frames of proto/message.h. The daemon sends MSG_COMPILE,
 * with the key in TAG_DATA. The child sends MSG_STAT, MSG_READ and MSG_USED as
 * daemon/trace/file_proxy.h describes, and then MSG_RESULT or MSG_FAILURE. Each question is
 * answered by MSG_CONTENTS, whose stamps hold only the kind, a number for an inode, and in `mount`
 * the start of the digest.
 *
 * An order may come with a descriptor for precompiled headers, and the tags of enum job_tag.
 *
 *     cubind-worker check-sandbox
 *
 * exits with 0 if the sandbox can be had, and otherwise with WORKER_NO_SANDBOX.
 */
#ifndef CUBIND_PROTO_WORKER_H
#define CUBIND_PROTO_WORKER_H

#include <stdint.h>

#define CONTROL_FD 3
#define WORKER_NO_SANDBOX 3

/* A job may guess at paths until their lengths, each plus the overhead, add up to this. */
#define GUESSED_BYTES_MAX (16 << 20)
#define GUESS_OVERHEAD 256

/* The base name of the program from which precompiled headers are made. */
#define PREFIX_PROGRAM "cubindPrefixOnly"

/* In a job's order and its result, beside those of enum message_tag. */
enum job_tag {
	JOB_TAG_HEAP_SIZE = 1000, /* make or use precompiled headers, with a heap of this size */
	JOB_TAG_IMAGE_SIZE =
		1001, /* in an order: use those of this size; in a result: their size */
	JOB_TAG_INHERITED =
		1002, /* their trace: a TAG_PATH and a TAG_FILE with no contents a step */
	JOB_TAG_HOISTED =
		1003, /* lines of the source were moved, so a log would not be the true one */
};

enum control_op {
	CONTROL_RUN = 1, /* to the fork server, with the job's socket attached */
	CONTROL_KILL = 2,
	CONTROL_READY = 3, /* from the fork server */
	CONTROL_BROKEN = 4, /* the compiler cannot be used, as `text` says; the fork server exits */
	CONTROL_EXITED = 5, /* with the job's wait status */
	CONTROL_SPARE = 6, /* as CONTROL_RUN, but the order will be a while in coming */
};

struct control {
	uint32_t op;
	int32_t status;
	uint64_t job;
	uint64_t peak_memory; /* of a job that has exited */
	char text[1008];
};

#endif
