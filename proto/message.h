/*
 * What travels on a socket. A frame is one field whose tag is a message type and whose value is
 * a run of fields. Numbers here are never reused; readers skip tags that they do not know.
 * docs/protocol.md describes the conversations.
 */
#ifndef CUBIND_PROTO_MESSAGE_H
#define CUBIND_PROTO_MESSAGE_H

#include "proto/field.h"

#define PROTOCOL_VERSION 2
#define HEARTBEAT_MS 500

enum message_type {
	MSG_HELLO =
		0x44425543, /* "CUBD"; both ways: TAG_VERSION; a system daemon adds TAG_SYSTEM */
	MSG_COMPILE = 1, /* TAG_REQUEST, TAG_LIBRARY, TAG_FLAGS */
	MSG_RESULT = 2, /* TAG_ORIGIN, TAG_RESULT, and TAG_TRACE and TAG_ENTRY if asked for */
	MSG_FAILURE = 3, /* TAG_FAILURE, TAG_MESSAGE */
	MSG_HEARTBEAT = 4,
	MSG_STAT = 5, /* TAG_PATH... */
	MSG_STAMPS = 6, /* TAG_STAMPS, one stamp for each path */
	MSG_READ = 7, /* TAG_PATH... */
	MSG_CONTENTS = 8, /* TAG_FILE for the first one or more paths */
	MSG_BYPASSED = 9, /* TAG_REASON; has no reply */
	MSG_COMMAND = 10, /* TAG_NAME, TAG_ARGUMENT..., TAG_DATA */
	MSG_REPLY = 11, /* TAG_ROW..., TAG_DATA */
	MSG_USED = 12, /* TAG_PATH...; from a worker, with no reply */
	/* 13 and 14 are retired. */
	MSG_LEASE = 15, /* the client is to make the result, and sends heartbeats meanwhile */
	MSG_MADE = 16, /* TAG_RESULT, TAG_TRACE without digests, TAG_CWD; empty if it gives up */
};

enum message_tag {
	TAG_VERSION = 1,
	TAG_SYSTEM = 2,
	TAG_REQUEST = 3, /* proto/request.h */
	TAG_LIBRARY = 4, /* path of the client's compiler */
	TAG_FLAGS = 5, /* enum compile_flag */
	TAG_ORIGIN = 6, /* enum origin */
	TAG_RESULT = 7, /* proto/result.h */
	TAG_TRACE = 8, /* proto/trace.h */
	TAG_FAILURE = 9, /* enum failure */
	TAG_MESSAGE = 10,
	TAG_PATH = 11,
	TAG_STAMPS = 12, /* an array of struct stamp */
	TAG_FILE = 13, /* a struct stamp, then the contents of a regular file */
	TAG_REASON = 14, /* enum bypass */
	TAG_NAME = 15,
	TAG_ARGUMENT = 16,
	TAG_DATA = 17,
	TAG_ROW = 18, /* proto/row.h */
	TAG_OPENED = 19, /* from a worker: the compiler tried to open a file */
	/* 20 to 24 are retired. */
	TAG_ONLY_OWN = 25, /* in a MSG_HELLO: the daemon has toolkits, and no bundle or remote */

	TAG_ROOT = 40, /* in a MSG_COMPILE, what roots 1, 2... stand for: proto/roots.h */
	TAG_CWD = 41, /* in a MSG_CONTENTS, the same for root 0 */
	TAG_OUTLINE = 42, /* a request with digests in place of its contents */
	TAG_LATENCY = 43, /* a row: one histogram */
	TAG_ENTRY = 44, /* an entry's key, then its id */
	TAG_PADDING = 45, /* in a MSG_RESULT: aligns the result */
	TAG_SERVICE = 46, /* in a MSG_COMPILE: the name of the service that asks */
	TAG_STARTED = 47, /* with it: when that run began, in microseconds since 1970 */
	TAG_AHEAD = 48, /* in a MSG_RESULT: enum ahead */
};

enum compile_flag {
	COMPILE_BACKGROUND = 1 << 0, /* other misses go first */
	COMPILE_WANT_TRACE = 1 << 1,
	COMPILE_LOOKUP_ONLY = 1 << 2, /* in the store and the bundles; counts as no hit or miss */
	COMPILE_AFRESH = 1 << 3, /* whatever the cache has; is not stored, and counts as no miss */
	/* Bits 4 to 6 are retired. */
	COMPILE_HIT_ONLY = COMPILE_LOOKUP_ONLY | 1 << 7, /* but what is found counts as a hit */
	COMPILE_WANT_ENTRY = 1 << 8,
	COMPILE_ALONE = 1 << 9, /* it waits neither for another's lease nor for the remote */
	COMPILE_ASK_REMOTE = 1 << 10, /* with COMPILE_LOOKUP_ONLY: in the remote too */
	COMPILE_REPLACE = 1 << 11, /* the client makes it at once, in place of any equal entry */
	/* The service may ask for this later. It is no hit or miss, and gives way to any other. */
	COMPILE_AHEAD = 1 << 12,
};

/* How an entry came before its service asked for it. */
enum ahead {
	AHEAD_NONE = 0,
	AHEAD_FETCHED = 1,
	AHEAD_COMPILED = 2,
};

/* The same numbers as cubind_origin. */
enum origin {
	ORIGIN_COMPILED = 1,
	ORIGIN_CACHE = 2,
	ORIGIN_COALESCED = 3,
	ORIGIN_IN_PROCESS = 4,
	ORIGIN_BUNDLE = 5,
	ORIGIN_REMOTE = 6,
};

enum failure {
	FAILURE_INVALID = 1, /* a malformed request, or a command that cannot be done */
	FAILURE_DENIED = 2,
	FAILURE_BUSY = 3, /* a quota, or a fault of the daemon's own: compile elsewhere */
	FAILURE_TOOLKIT = 4, /* this daemon cannot or may not load that compiler build */
	FAILURE_UNCACHEABLE = 5,
	FAILURE_CRASHED = 6,
	FAILURE_TIMED_OUT = 7,
	FAILURE_MEMORY = 8,
	FAILURE_LIMIT = 9,
	FAILURE_ABSENT = 10, /* with COMPILE_LOOKUP_ONLY */
};

/* Why a compile ran in the caller's process. */
enum bypass {
	BYPASS_NONE = 0,
	BYPASS_DISABLED = 1,
	BYPASS_NO_DAEMON = 2,
	BYPASS_BUSY = 3,
	BYPASS_TOOLKIT = 4,
	BYPASS_OPTION = 5,
	BYPASS_ENVIRONMENT = 6,
	BYPASS_FILE = 7,
	BYPASS_LIMIT = 8,
	BYPASS_WORKER_FAILED = 9,
	BYPASS_API = 10,
	BYPASS_TRACING = 11,
	BYPASS_CLOCK = 12,
	BYPASS_UNSUPPORTED = 13,
	BYPASS_COUNT
};

/* One lower-case word, fit for a counter's name. */
const char *bypass_name(enum bypass reason);

/* Appends a whole MSG_FAILURE frame. */
void message_put_failure(struct buf *out, enum failure failure, const char *text);

#endif
