/* What the libFuzzer targets share. */
#ifndef CUBIND_TESTS_FUZZ_H
#define CUBIND_TESTS_FUZZ_H

#include "proto/util/bytes.h"

#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Whether a decoder's answer lies in what it was given. */
static inline bool lies_within(struct span part, struct span whole)
{
	return part.data >= whole.data && part.data + part.len <= whole.data + whole.len;
}

/* A text, with its NUL. */
static inline struct span span_with_nul(const char *text)
{
	return span_of(text, strlen(text) + 1);
}

#endif
