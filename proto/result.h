/* All that a compiler gave back, failures included. The encoding is what is stored and served. */
#ifndef CUBIND_PROTO_RESULT_H
#define CUBIND_PROTO_RESULT_H

#include "proto/field.h"

enum result_part {
	PART_LOG, /* NVRTC's log, or nvJitLink's error log */
	PART_INFO_LOG, /* nvJitLink's */
	PART_CUBIN,
	PART_PTX,
	PART_LTOIR,
	PART_OPTIXIR,
	PART_TILEIR,
	PART_COUNT
};

/* A part's status where the compiler has no such getter, or it was not called. */
#define PART_NOT_ASKED (-1)

#define RESULT_ALIGN 16

enum result_tag {
	RESULT_TAG_STATUS = 1,
	RESULT_TAG_MICROS = 2,
	RESULT_TAG_STEPS = 3,
	RESULT_TAG_ARCHS = 4,
	RESULT_TAG_LOWERED = 5, /* one for each name expression; empty if it has no lowered name */
	RESULT_TAG_PADDING = 6, /* puts a part at a multiple of RESULT_ALIGN from the start */
	RESULT_TAG_RELEASE = 7,
	/* A client-made result has these in place of parts. The last two come as they were written.
	 */
	RESULT_TAG_FILE = 8, /* struct result_file */
	RESULT_TAG_STDOUT = 9,
	RESULT_TAG_STDERR = 10,
	RESULT_TAG_CLIENT_MADE = 11, /* empty; a client replays no result without it */
	RESULT_TAG_DYNAMIC_SHARED = 12, /* bytes that its kernel is to be launched with */
	RESULT_TAG_STAND_INS = 13, /* enum stand_in: those that the code uses */
	RESULT_TAG_NAME = 14, /* an adapter's name for it, where the request's is only a digest */
	RESULT_TAG_PART = 16, /* plus the enum result_part: its bytes, then one more NUL */
	RESULT_TAG_PART_STATUS = 48, /* plus the enum result_part: its getter failed with this */
};

/* Points into its encoding. */
struct result {
	struct span encoded;
	int status; /* the first nvrtcResult or nvJitLinkResult that was not success, or 0 */
	uint64_t micros; /* how long the compiler took */
	int release; /* the compiler's, as 100 * major + minor; 0 in the first release's results */
	int stand_ins; /* enum stand_in; -1 in the results of releases that did not look for them */
	uint32_t steps; /* nvJitLink calls that succeeded: create, one an input, complete */
	const char *archs; /* after a refused option, those that NVRTC knows: "75 80 86"; or NULL */
	/*
	 * Sizes are the compiler's own, so those of logs and PTX count a NUL. There is always a
	 * further NUL after the bytes, and `data` is never NULL.
	 */
	struct span parts[PART_COUNT];
	int part_status[PART_COUNT]; /* what the part's getter returned */
};

enum result_file_flag {
	RESULT_FILE_EXECUTABLE = 1 << 0,
	RESULT_FILE_REMOVED = 1 << 1, /* the program deleted it */
	RESULT_FILE_HAS_ROOTS = 1 << 2, /* it is text with virtual paths, as the two streams are */
	/* Without these, a file that is there already is replaced, and not written to. */
	RESULT_FILE_OVERWRITES = 1 << 3,
	RESULT_FILE_FILLS_EMPTY = 1 << 4,
	RESULT_FILE_HAS_LINE_TABLE = 1 << 5, /* a cubin with virtual paths and a virtual time */
};

struct result_file {
	const char *name;
	unsigned flags;
	struct span data;
};

/* The fields that every client-made result has. */
void result_begin_client_made(struct buf *out, int status, uint64_t micros);
void result_put_file(struct buf *out, const struct result_file *file);
/* Steps through the files: start with reader_of(result->encoded). */
bool result_next_file(struct reader *reader, struct result_file *file);

/* Returns 0 or -EBADMSG. */
int result_decode(struct result *result, struct span bytes);

/* Whether two encodings say the same, but for the time taken. */
bool result_equal(struct span a, struct span b);

/* Those of the request's first `count` name expressions; NULL for one that has none. */
void result_lowered_names(const struct result *result, const char **names, size_t count);

#endif
