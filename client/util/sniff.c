#include "client/util/sniff.h"

#include "compiler/release.h"

#include <elf.h>
#include <string.h>

cubind_format sniff_format(struct span bytes)
{
	static const struct {
		const char *magic;
		cubind_format format;
	} kinds[] = {
		{ "\x50\xED\x55\xBA", CUBIND_FORMAT_FATBIN },
		{ LTOIR_MAGIC, CUBIND_FORMAT_LTOIR },
		{ "BC\xC0\xDE", CUBIND_FORMAT_LTOIR },
		{ "!<arch>\n", CUBIND_FORMAT_ARCHIVE },
		{ ELFMAG, CUBIND_FORMAT_CUBIN },
	};
	Elf64_Ehdr elf;

	for (size_t i = 0; i < COUNT_OF(kinds); i++) {
		size_t len = strlen(kinds[i].magic);
		if (bytes.len < len || memcmp(bytes.data, kinds[i].magic, len) != 0)
			continue;
		if (kinds[i].format != CUBIND_FORMAT_CUBIN || bytes.len < sizeof(elf))
			return kinds[i].format;
		memcpy(&elf, bytes.data, sizeof(elf));
		return elf.e_machine == EM_CUDA ? CUBIND_FORMAT_CUBIN : CUBIND_FORMAT_OBJECT;
	}
	return CUBIND_FORMAT_PTX;
}
