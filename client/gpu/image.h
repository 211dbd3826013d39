/*
 * Reads code before the driver does. The driver is given no size, and follows the offsets in a
 * cubin or fatbin wherever they lead, so each of them is checked here first. Instructions are not,
 * and nor is the inside of a fatbin's compressed members.
 */
#ifndef CUBIND_CLIENT_GPU_IMAGE_H
#define CUBIND_CLIENT_GPU_IMAGE_H

#include "client/gpu/symbols.h"
#include "proto/util/why.h"

/* All zero is an empty one. */
struct image {
	struct names kernels;
	struct names globals;
	struct buf archs; /* of a cubin, or of a fatbin's members: "sm_80, compute_90" */
	bool compressed; /* so the names may be incomplete */
	bool relocatable; /* it is, or has, a cubin that is not linked yet */
};

void image_deinit(struct image *image);

/* Each adds to `image`. Return 0, or -EBADMSG with such words as "is cut short: ...". */
int image_read_cubin(struct image *image, struct span cubin, struct why *why);
int image_read_fatbin(struct image *image, struct span fatbin, struct why *why);

/* What ptxas gave a kernel. */
struct kernel_usage {
	const char *symbol; /* in the cubin */
	uint32_t registers;
	uint32_t stack_bytes; /* of its own frame */
	uint64_t shared_bytes; /* static, and without what the system reserves */
};

/* Appends an array of them. Returns as image_read_cubin, or -ENOMEM. */
int image_cubin_usage(struct span cubin, struct buf *out, struct why *why);

/* Finding errors in PTX is left to the driver. */
void image_read_ptx(struct image *image, struct span ptx);

/* Whether `len` bytes from `offset` lie within the span. */
static inline bool span_holds(struct span span, uint64_t offset, uint64_t len)
{
	return offset <= span.len && len <= span.len - offset;
}

#endif
