#include "client/util/processor.h"

#include <cpuid.h>

#define ALL UINT32_MAX

void processor_describe(struct buf *out)
{
	/* The masks leave out core numbers, core counts, and flags for speculation's mitigations.
	 */
	static const struct {
		uint32_t leaf, subleaf, masks[4];
	} leaves[] = {
		{ 0, 0, { 0, ALL, ALL, ALL } },	       { 1, 0, { ~0xfU, 0, ALL, ~(1U << 28) } },
		{ 4, 0, { 0xff, ALL, ALL, 0 } },       { 4, 2, { 0xff, ALL, ALL, 0 } },
		{ 4, 3, { 0xff, ALL, ALL, 0 } },       { 7, 0, { 0, ALL, ALL, 0x03fff1ff } },
		{ 7, 1, { ALL, ALL, ALL, ALL } },      { 0xd, 0, { ALL, 0, 0, 0 } },
		{ 0xd, 1, { ALL, 0, 0, 0 } },	       { 0x24, 0, { 0, ALL, 0, 0 } },
		{ 0x80000001, 0, { 0, 0, ALL, ALL } }, { 0x80000005, 0, { 0, 0, ALL, 0 } },
		{ 0x80000006, 0, { 0, 0, ALL, 0 } },   { 0x80000008, 0, { 0, 0x3ff, 0, 0 } },
	};

	for (size_t i = 0; i < COUNT_OF(leaves); i++) {
		uint32_t r[4] = { 0 };
		__get_cpuid_count(leaves[i].leaf, leaves[i].subleaf, &r[0], &r[1], &r[2], &r[3]);
		for (size_t j = 0; j < COUNT_OF(r); j++)
			buf_printf(out, "%x ", r[j] & leaves[i].masks[j]);
	}
}

/* Compilers use the cpuid instruction. */
bool processor_is_shown_by(const char *path)
{
	(void)path;
	return false;
}
