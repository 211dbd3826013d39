#include "client/cli/util/bundle_batches.h"

#include "client/cli/util/cli.h"
#include "proto/util/io.h"

#include <string.h>

#define BATCH_BYTES (4 * MIB)
#define BATCH_ENTRIES 256

static int add_entry(struct buf *batch, const char *path, const struct bundle *bundle, size_t index,
		     uint64_t offset)
{
	const struct bundle_row *row = &bundle->rows[index];
	size_t opened = field_open(batch, TRANSFER_ENTRY);
	int r = io_read_at(bundle->fd, offset, row->size, batch);
	uint8_t digest[DIGEST_SIZE];

	if (r < 0)
		return cli_fail("cannot read %s: %s", path, strerror(-r));
	field_close(batch, opened);
	cli_sha256(digest, span_of(batch->data + opened, row->size));
	if (memcmp(digest, row->digest, DIGEST_SIZE) != 0)
		return cli_fail("%s is damaged: the checksum of entry %zu is wrong", path,
				index + 1);
	return CLI_DONE;
}

static int hand_over(const char *path, struct buf *batch, bundle_batch_fn *take, void *context)
{
	int status = batch->failed ? cli_fail("out of memory") : take(context, path, batch);

	batch->len = 0;
	return status;
}

int bundle_each_batch(const char *path, const struct bundle *bundle, bundle_batch_fn *take,
		      void *context)
{
	uint64_t offset = FILEMARK_SIZE;
	SCOPED(buf) batch = { 0 };
	int status = CLI_DONE;

	for (size_t i = 0; status == CLI_DONE && i < bundle->count; i++) {
		if (batch.len &&
		    (i % BATCH_ENTRIES == 0 || batch.len + bundle->rows[i].size > BATCH_BYTES))
			status = hand_over(path, &batch, take, context);
		if (status == CLI_DONE)
			status = add_entry(&batch, path, bundle, i, offset);
		offset += bundle->rows[i].size;
	}
	if (status == CLI_DONE)
		status = hand_over(path, &batch, take, context);
	return status;
}
