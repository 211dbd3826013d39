/* GPU architectures, as people and as the compilers spell them. */
#ifndef CUBIND_COMPILER_ARCH_H
#define CUBIND_COMPILER_ARCH_H

#include "proto/util/bytes.h"
#include "proto/util/why.h"

#define ARCH_LIST_MAX 32

struct arch {
	int number; /* 90 for sm_90; 0 for "native", which only a GPU can settle */
	char suffix; /* 'a', 'f' or 0 */
	bool ptx_only; /* compute_90 */
};

struct arch_text {
	char text[24];
};

/* Takes sm_90, SM_90, sm90, 90, 9.0, 9.0a, sm_100f, compute_90 and native. */
bool arch_parse(struct arch *arch, struct span text);

/* Parses a list with commas, dropping repeats. Returns the count, or -EINVAL. */
int arch_parse_list(struct arch archs[ARCH_LIST_MAX], const char *text, struct why *why);

/* "sm_90a" or "compute_90". */
struct arch_text arch_format(struct arch arch);

/*
 * For a GPU that a compiler does not know: the best that it can make and the GPU can run, which
 * is a cubin of the same generation or else PTX. `known` is a result's `archs`. False if none.
 */
bool arch_compatible(struct arch *best, int gpu, const char *known);
bool arch_is_known(int number, const char *known);

#endif
