/* --origin and --signer, which ls and rm share. */
#ifndef CUBIND_CLIENT_CLI_UTIL_ORIGIN_FILTER_H
#define CUBIND_CLIENT_CLI_UTIL_ORIGIN_FILTER_H

#include "proto/util/bytes.h"

#define SIGNER_DIGITS 64

/* All zero lets everything pass. */
struct origin_filter {
	const char *origin;
	char signer[SIGNER_DIGITS + 1]; /* its start, in hex */
};

/* These read optarg, and return an enum cli_status. */
int origin_filter_take_origin(struct origin_filter *filter);
int origin_filter_take_signer(struct origin_filter *filter);

bool origin_filter_passes(const struct origin_filter *filter, struct span row);

#endif
