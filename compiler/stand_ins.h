/*
 * A worker's compiler is given virtual paths and a fixed time. Where the code uses either, its
 * result is no answer: it only tells the client to ask again with real paths, or to compile itself.
 */
#ifndef CUBIND_COMPILER_STAND_INS_H
#define CUBIND_COMPILER_STAND_INS_H

#include "proto/request.h"
#include "proto/result.h"

/* Takes the place of a program's name that is a digest. Nothing can depend on such a name. */
#define GENERATED_NAME "cubind_program"

enum stand_in {
	STAND_IN_PATHS = 1 << 0,
	STAND_IN_CLOCK = 1 << 1,
};

/* The enum source_use of a header, or of a source, whose `path` is NULL. */
unsigned stand_ins_scan(const char *path, struct span text);
/* The same for a request's options and in-memory headers. */
unsigned stand_ins_scan_request(const struct request *request);

/* The enum stand_in of a compile, given what the scans of its texts have found. */
unsigned stand_ins_used(const struct request *request, const struct result *result, unsigned uses);

#endif
