/*
 * Finds in C and C++ text what a trace of files cannot show: uses of the clock, of a file's own
 * path, and of computed includes. These err on the side of finding something.
 */
#ifndef CUBIND_COMPILER_SOURCE_TEXT_H
#define CUBIND_COMPILER_SOURCE_TEXT_H

#include "proto/util/bytes.h"

enum source_use {
	SOURCE_USES_CLOCK = 1 << 0, /* __DATE__, __TIME__ or __TIMESTAMP__ */
	SOURCE_USES_FILE_MACRO = 1 << 1, /* __FILE__ and its kin */
	SOURCE_USES_LOCATION = 1 << 2, /* source_location or __builtin_FILE */
	SOURCE_USES_ASSERT = 1 << 3,
};

/* Which of the `wanted` uses the text has, outside its comments. */
unsigned source_uses(struct span text, unsigned wanted);

/* Whether it names a file to include by anything but a plain literal. */
bool source_computes_includes(struct span text);

/* Whether `word` stands in the text as a whole word. The text may be binary. */
bool text_has_word(struct span text, const char *word);

#endif
