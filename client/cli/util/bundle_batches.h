/* Reads a bundle's entries, checks their sums, and hands them over a batch at a time. */
#ifndef CUBIND_CLIENT_CLI_UTIL_BUNDLE_BATCHES_H
#define CUBIND_CLIENT_CLI_UTIL_BUNDLE_BATCHES_H

#include "proto/bundle.h"

/* The batch has a TRANSFER_ENTRY for each. Both of these return an enum cli_status. */
typedef int bundle_batch_fn(void *context, const char *path, struct buf *batch);
int bundle_each_batch(const char *path, const struct bundle *bundle, bundle_batch_fn *take,
		      void *context);

#endif
