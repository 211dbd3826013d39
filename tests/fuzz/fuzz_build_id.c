/* Reading a GNU build-id: from notes in memory, and from a file that claims to be ELF. */
#include "compiler/identify.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct span bytes = span_of(data, size);
	struct build_id found;

	for (size_t align = 4; align <= 8; align += 4) {
		struct span id = build_id_in_notes(bytes, align);
		assert(!id.len || (id.len <= BUILD_ID_MAX && lies_within(id, bytes)));
	}

	int fd = memfd_create("elf", MFD_CLOEXEC);
	ssize_t written = write(fd, data, size);
	assert(written == (ssize_t)size);
	int r = build_id_read(fd, &found);
	assert(r == -ENOEXEC || r == -ENODATA ||
	       (r == 0 && found.len && found.offset + found.len <= size &&
		memcmp(data + found.offset, found.bytes, found.len) == 0));
	close(fd);
	return 0;
}
