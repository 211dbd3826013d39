/* What a compiler's -march=native can learn of this processor. */
#ifndef CUBIND_CLIENT_UTIL_PROCESSOR_H
#define CUBIND_CLIENT_UTIL_PROCESSOR_H

#include "proto/util/bytes.h"

/* Appends bytes that are equal on processors of one model, whichever core runs this. */
void processor_describe(struct buf *out);

/* Whether a tool that reads this file learns the model from it. */
bool processor_is_shown_by(const char *path);

#endif
