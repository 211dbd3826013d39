/* Which build of a compiler a file is, learnt without loading it. */
#ifndef CUBIND_COMPILER_IDENTIFY_H
#define CUBIND_COMPILER_IDENTIFY_H

#include "proto/util/bytes.h"
#include "proto/util/why.h"

#include <limits.h>

#define BUILD_ID_MAX 64 /* bytes in one GNU build-id */
#define COMPILER_ID_SIZE (32 + 4 * BUILD_ID_MAX)

struct build_id {
	uint8_t bytes[BUILD_ID_MAX];
	size_t len; /* 0 if there is none */
	uint64_t offset; /* of those bytes in the file */
	uint64_t hashed_size; /* of the read-only segments, if the bytes are a hash instead */
};

struct compiler_build {
	const struct compiler *compiler;
	int major; /* from the files' names; 0 if they do not say */
	int minor; /* only where there is a companion */
	/* In every key: the compiler's name and key version, and each file's build-id. */
	char id[COMPILER_ID_SIZE];
	char library[PATH_MAX]; /* absolute, with links resolved */
	char companion[PATH_MAX]; /* a second library that the first one loads; or empty */
	struct build_id library_id;
	struct build_id companion_id;
	/* NULL; or why `id` is empty, as in "has no GNU build-id". It then compiles uncached. */
	const char *unidentified;
};

/* Returns 0 or -errno. */
int compiler_identify(struct compiler_build *build, const struct compiler *compiler,
		      const char *library, struct why *why);

/* For descriptors. Leaves the id empty if the library has none. Returns 0 or -errno. */
int build_id_of_library(const char *path, struct build_id *id, struct why *why);
/* Likewise, but a file that has none is hashed, as NVRTC's builtins for aarch64 must be. */
int build_id_of_companion(const char *path, struct build_id *id, struct why *why);
/* Reads "13.0" from "libname.so.13.0.88". What the name does not say is left at -1. */
void version_in_name(const char *name, int *major, int *minor);

/* Finds the GNU build-id among ELF notes. Empty if there is none. */
struct span build_id_in_notes(struct span notes, size_t align);

/* Reads a 64-bit ELF file's build-id. Returns 0, -ENOEXEC or -ENODATA. */
int build_id_read(int fd, struct build_id *id);

/* Whether this very build is loaded in this process: its file may have been replaced since. */
bool compiler_is_mapped(const struct compiler_build *build, bool with_companion);

#endif
