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
 * An order with JOB_TAG_SCALE is for a staged compile, whose source comes a stage at a time. Every
 * stage but the last ends by including PAUSE_PATH. There the child sends JOB_PAUSED, and obeys any
 * number of JOB_FORK and then a JOB_RESUME. A fork is a child of the fork server too, and begins
 * with a JOB_PAUSED of its own.
 *
 *     cubind-worker check-sandbox
 *
 * exits with 0 if the sandbox can be had, and otherwise with WORKER_NO_SANDBOX.
 */
#ifndef CUBIND_PROTO_WORKER_H
#define CUBIND_PROTO_WORKER_H

#include <stddef.h>
#include <stdint.h>

#define CONTROL_FD 3
#define WORKER_NO_SANDBOX 3
/* The exit status for abort(), as a job may send no signal. */
#define WORKER_ABORTED 4

/* A job may guess at paths until their lengths, each plus the overhead, add up to this. */
#define GUESSED_BYTES_MAX (16 << 20)
#define GUESS_OVERHEAD 256

#define PAUSE_PATH "/cubind/pause/"
/* The program's base name until the last stage. Its length is the room for the real one. */
#define STAND_IN_MARK "cubindStandIn"
#define STAND_IN_NAME                                                                  \
	STAND_IN_MARK "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" \
		      "zyxwvutsrqponmlkjihgfedcba9876543210ZYXWVUTSRQPONMLKJ"

/* What a staged compile has room for, at a scale of 1. */
#define STAGED_TEXT_BYTES ((size_t)256 << 10)
#define STAGED_EXPRESSIONS ((size_t)128)
#define STAGED_EXPRESSION_BYTES ((size_t)256) /* on average */

/* Beside those of enum message_type. */
enum job_message {
	JOB_PAUSED = 1000,
	JOB_FORK = 1001, /* with the fork's socket attached */
	JOB_RESUME = 1002, /* with the next stage */
};

/* Beside those of enum message_tag. The last stage is the one with the key, in TAG_DATA. */
enum job_tag {
	JOB_TAG_SCALE = 1000,
	JOB_TAG_TEXT = 1001, /* a stage's */
	JOB_TAG_WATCHED = 1002, /* names, each before a space, that no header may test as macros */
	JOB_TAG_PROGRAM = 1003, /* in the last stage: what replaces STAND_IN_NAME */
	JOB_TAG_EXPRESSION = 1004, /* in the last stage: one for each name expression */
	JOB_TAG_PID = 1005, /* in JOB_PAUSED */
	JOB_TAG_MEMORY = 1006, /* likewise */
};

/* Beside those of enum failure: why a staged compile might differ from a plain one. */
enum job_doubt {
	DOUBT_NAME = 1000, /* it may depend on STAND_IN_NAME */
	DOUBT_OTHER = 1001,
};

enum control_op {
	CONTROL_RUN = 1, /* to the fork server, with the job's socket attached */
	CONTROL_KILL = 2,
	CONTROL_READY = 3, /* from the fork server */
	CONTROL_BROKEN = 4, /* the compiler cannot be used, as `text` says; the fork server exits */
	CONTROL_EXITED = 5, /* with the job's wait status */
	CONTROL_SPARE = 6, /* as CONTROL_RUN, but the order will be a while in coming */
	CONTROL_ADOPT = 7, /* the job is the fork whose pid is in `status` */
	CONTROL_SELF_TEST = 8, /* a job with no socket, which exits with 0 if staging is exact */
};

struct control {
	uint32_t op;
	int32_t status;
	uint64_t job;
	uint64_t peak_memory; /* of a job that has exited */
	char text[1008];
};

#endif
