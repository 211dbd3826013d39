/*
 * The kernels in a result, for listings. They are found by searching its outputs for marks, which
 * works alike in PTX, cubins, fatbins and host objects, and trusts no offset in them.
 */
#ifndef CUBIND_COMPILER_KERNEL_NAMES_H
#define CUBIND_COMPILER_KERNEL_NAMES_H

#include "proto/result.h"

/* Appends such a text as "add, ns::scale<float> and 3 more", or nothing if it finds no kernel. */
void kernel_names_append(struct buf *out, const struct result *result);

#endif
