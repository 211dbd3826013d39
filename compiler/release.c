#include "compiler/release.h"

#include <stdlib.h>
#include <string.h>

#define IR_VERSION_OFFSET 6
#define PTX_BANNER "Cuda compilation tools, release "
#define PTX_BANNER_WITHIN 512

static int release_of_ir(const uint8_t version[2])
{
	/* The NVVM IR version that each release writes, as 256 * major + minor. */
	static const struct {
		int ir;
		int release;
	} known[] = {
		{ 0x235, 1201 }, { 0x23a, 1202 }, { 0x23f, 1203 }, { 0x247, 1204 }, { 0x253, 1205 },
		{ 0x254, 1206 }, { 0x259, 1208 }, { 0x25d, 1209 }, { 0x262, 1300 }, { 0x26b, 1301 },
		{ 0x272, 1302 }, { 0x273, 1303 }, { 0x278, 1304 }, { 0x283, 1305 },
	};
	int release = 0;

	for (size_t i = 0; i < COUNT_OF(known) && known[i].ir <= version[0] * 256 + version[1]; i++)
		release = known[i].release;
	return release;
}

int release_of_code(struct span code)
{
	char start[PTX_BANNER_WITHIN] = "", *rest;

	if (code.len)
		memcpy(start, code.data, code.len < sizeof(start) ? code.len : sizeof(start) - 1);
	if (text_starts_with(start, LTOIR_MAGIC))
		return release_of_ir((const uint8_t *)start + IR_VERSION_OFFSET);
	const char *banner = strstr(start, PTX_BANNER);
	if (!banner)
		return 0;
	unsigned long major = strtoul(banner + strlen(PTX_BANNER), &rest, 10);
	unsigned long minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 100;
	return major < 100 && minor < 100 ? (int)RELEASE(major, minor) : 0;
}

bool release_has_sound_pch(int release)
{
	/* 13.5 loses a pragma that no declaration follows, such as a closing #pragma pack(pop). */
	return release >= RELEASE(12, 8) && release <= RELEASE(13, 4);
}
