/*
 * Text as people save it, made into text as the compilers read it. NVRTC rejects a byte-order
 * mark, and takes a 0xFF or NUL byte for the end of the source without a word.
 */
#ifndef CUBIND_CLIENT_UTIL_ENCODING_H
#define CUBIND_CLIENT_UTIL_ENCODING_H

#include "proto/util/arena.h"
#include "proto/util/why.h"

/*
 * Converts UTF-16 to UTF-8, drops a byte-order mark, and turns lone CRs into line ends in a text
 * that has no others. *text is left alone if it needs nothing, or else made to point into the
 * arena, with a NUL after it. `what` names it in an error. Returns 0, -EILSEQ or -ENOMEM.
 */
int text_decode(struct span *text, struct arena *arena, const char *what, struct why *why);

/*
 * text_decode for a source or an in-memory header, refusing what NVRTC would cut short. A `len`
 * of 0 means that the text ends with a NUL. *out always has a NUL after it.
 */
int text_clean_source(struct span *out, const char *text, size_t len, struct arena *arena,
		      const char *what, struct why *why);

/* The same for PTX, in whose comments the assembler allows only ASCII. */
int text_clean_ptx(struct span *out, struct span ptx, struct arena *arena, const char *what,
		   struct why *why);

#endif
