/* What a compiler's -march=native can learn of this processor. */
#ifndef CUBIND_CLIENT_UTIL_PROCESSOR_H
#define CUBIND_CLIENT_UTIL_PROCESSOR_H

#include "proto/util/bytes.h"

/* Appends bytes that are equal on processors of one model, whichever core runs this. */
void processor_describe(struct buf *out);

#endif
