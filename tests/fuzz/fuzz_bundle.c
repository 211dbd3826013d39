/* The bundle reader, and the opening of unsigned entries, as when no key is trusted. */
#include "client/util/crypto.h"
#include "daemon/cache/bundles.h"
#include "proto/bundle.h"
#include "proto/util/io.h"
#include "tests/fuzz/fuzz.h"
#include "daemon/util/log.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define TAIL (sizeof(uint64_t) + DIGEST_SIZE)
#define ENTRY_BACK (DIGEST_SIZE + SIGNATURE_SIZE)

/* Whoever writes a bundle can write its checksums too. */
static void mend_checksums(uint8_t *bytes, size_t size)
{
	struct bundle_row row;
	uint64_t count;

	if (size < FILEMARK_SIZE + TAIL)
		return;
	memcpy(&count, bytes + size - TAIL, sizeof(count));
	if (count > (size - FILEMARK_SIZE - TAIL) / sizeof(row))
		return;
	size_t index = size - TAIL - count * sizeof(row);
	for (size_t i = 0, at = FILEMARK_SIZE; i < count; i++, at += row.size) {
		memcpy(&row, bytes + index + i * sizeof(row), sizeof(row));
		if (row.size > index - at)
			break;
		if (row.size >= ENTRY_BACK)
			sha256_of(bytes + at + row.size - ENTRY_BACK,
				  span_of(bytes + at, row.size - ENTRY_BACK));
	}
	sha256_of(bytes + size - DIGEST_SIZE, span_of(bytes + index, size - DIGEST_SIZE - index));
}

static void find_each(const struct bundle *bundle, const char *path)
{
	struct counters counters = { 0 };
	struct keyring no_keys = { 0 };
	struct bundles bundles = { .keyring = &no_keys, .counters = &counters };
	struct why why;

	assert(bundles_add(&bundles, path, &why) == 0);
	assert(bundles_entry_count(&bundles) == bundle->count);
	for (size_t i = 0; i < bundle->count && i < 8; i++) {
		struct variants found = { 0 };
		counters.values[COUNT_CORRUPT] = counters.values[COUNT_BUNDLE_REFUSED] = 0;
		bundles_find(&bundles, bundle->rows[i].key, &found);
		assert(found.count || counters.values[COUNT_CORRUPT] ||
		       counters.values[COUNT_BUNDLE_REFUSED]);
		for (size_t j = 0; j < found.count; j++)
			assert(found.at[j]->result &&
			       memcmp(found.at[j]->key, bundle->rows[i].key, DIGEST_SIZE) == 0);
		variants_deinit(&found);
	}
	bundles_deinit(&bundles);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct why why;

	(void)argc, (void)argv;
	return crypto_load(&why);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("bundle", MFD_CLOEXEC);
	uint8_t *bytes = malloc(size + 1);
	struct bundle bundle;
	struct why why;
	char path[32];

	log_threshold = 0;
	memcpy(bytes, data, size);
	mend_checksums(bytes, size);
	assert(io_write(fd, span_of(bytes, size)) == 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	int r = bundle_open(&bundle, path, sha256_of, &why);
	assert(r == 0 || r == -EBADMSG || r == -EPROTONOSUPPORT);
	if (r == 0)
		find_each(&bundle, path);
	bundle_close(&bundle);
	close(fd);
	free(bytes);
	return 0;
}
