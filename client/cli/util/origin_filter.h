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

int origin_filter_take_origin(void *filter, const char *value);
int origin_filter_take_signer(void *filter, const char *value);

/* For a table of flags. */
#define ORIGIN_FILTER_FLAGS(filter)                                               \
	{ "origin", CLI_CALL, .target = (filter), origin_filter_take_origin },    \
	{                                                                         \
		"signer", CLI_CALL, .target = (filter), origin_filter_take_signer \
	}

bool origin_filter_passes(const struct origin_filter *filter, struct span row);

#endif
