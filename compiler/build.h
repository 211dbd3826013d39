/* Which build of NVRTC or nvJitLink a file is, learnt without loading it. */
#ifndef CUBIND_COMPILER_BUILD_H
#define CUBIND_COMPILER_BUILD_H

#include "proto/bytes.h"
#include "proto/why.h"

#include <limits.h>

#define BUILD_ID_MAX 64 /* bytes in one GNU build-id */
#define COMPILER_ID_SIZE (16 + 4 * BUILD_ID_MAX)

enum compiler_kind {
	COMPILER_NVRTC,
	COMPILER_NVJITLINK,
};

struct build_id {
	uint8_t bytes[BUILD_ID_MAX];
	size_t len; /* 0 if there is none */
	uint64_t offset; /* of those bytes in the file */
};

struct compiler_build {
	enum compiler_kind kind;
	int major; /* from the files' names; 0 if they do not say */
	int minor; /* NVRTC only */
	/* In every key: "nvrtc:<build-id>:<its builtins' build-id>" or "nvjitlink:<build-id>". */
	char id[COMPILER_ID_SIZE];
	char library[PATH_MAX]; /* absolute, with links resolved */
	char builtins[PATH_MAX]; /* NVRTC only: the one beside the library, if any */
	struct build_id library_id;
	struct build_id builtins_id;
	/* NULL; or why `id` is empty, as in "has no GNU build-id". It then compiles uncached. */
	const char *unidentified;
};

/* Returns 0 or -errno. */
int compiler_identify(struct compiler_build *build, enum compiler_kind kind, const char *library,
		      struct why *why);

/* Finds the GNU build-id among ELF notes. Empty if there is none. */
struct span build_id_in_notes(struct span notes, size_t align);

/* Reads a 64-bit ELF file's build-id. Returns 0, -ENOEXEC or -ENODATA. */
int build_id_read(int fd, struct build_id *id);

/* Whether this very build is loaded in this process: its file may have been replaced since. */
bool compiler_is_mapped(const struct compiler_build *build, bool with_builtins);

#endif
