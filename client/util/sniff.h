/* Tells kinds of device code apart by their first bytes. */
#ifndef CUBIND_CLIENT_UTIL_SNIFF_H
#define CUBIND_CLIENT_UTIL_SNIFF_H

#include "cubind.h"
#include "proto/util/bytes.h"

/* Whatever has no magic number of another kind is taken for PTX. */
cubind_format sniff_format(struct span bytes);

#endif
