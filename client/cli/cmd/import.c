/* cubinctl import */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/crypto.h"
#include "proto/bundle.h"
#include "proto/util/io.h"

#include <string.h>

#define BATCH_BYTES (4 * MIB)
#define BATCH_ENTRIES 256

/* A bundle is gone through twice, so that a bad entry near its end leaves the cache untouched. */
enum pass {
	PASS_CHECK,
	PASS_STORE,
};

static int send_batch(const char *path, struct buf *batch, enum pass pass)
{
	struct buf storage = { 0 };
	struct span reply;
	struct why why;

	if (pass == PASS_CHECK)
		field_put_number(batch, TRANSFER_CHECK_ONLY, 1);
	if (batch->failed)
		return cli_fail("out of memory");
	struct command command = { .name = "import", .data = buf_span(batch) };
	int r = rpc_command(&command, &storage, &reply, &why);
	buf_deinit(&storage);
	batch->len = 0;
	return r ? cli_fail("cannot import %s: %s", path, why.text) : CLI_DONE;
}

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
	sha256_of(digest, span_of(batch->data + opened, row->size));
	if (memcmp(digest, row->digest, DIGEST_SIZE) != 0)
		return cli_fail("%s is damaged: the checksum of entry %zu is wrong", path,
				index + 1);
	return CLI_DONE;
}

static int go_through(const char *path, const struct bundle *bundle, enum pass pass)
{
	uint64_t offset = FILEMARK_SIZE;
	struct buf batch = { 0 };
	int status = CLI_DONE;

	for (size_t i = 0; status == CLI_DONE && i < bundle->count; i++) {
		if (batch.len &&
		    (i % BATCH_ENTRIES == 0 || batch.len + bundle->rows[i].size > BATCH_BYTES))
			status = send_batch(path, &batch, pass);
		if (status == CLI_DONE)
			status = add_entry(&batch, path, bundle, i, offset);
		offset += bundle->rows[i].size;
	}
	if (status == CLI_DONE)
		status = send_batch(path, &batch, pass);
	buf_deinit(&batch);
	return status;
}

static int run_import(int argc, char **argv)
{
	struct bundle bundle;
	struct why why;

	cli_operands(argc, argv, 1, 1);
	const char *path = argv[optind];
	int status = bundle_open(&bundle, path, sha256_of, &why) < 0
			     ? cli_fail("%s", why.text)
			     : go_through(path, &bundle, PASS_CHECK);
	if (status == CLI_DONE)
		status = go_through(path, &bundle, PASS_STORE);
	if (status == CLI_DONE)
		printf("%zu %s imported\n", bundle.count, bundle.count == 1 ? "entry" : "entries");
	bundle_close(&bundle);
	return status;
}

const struct cli_command cli_import = {
	.name = "import",
	.usage = "BUNDLE",
	.summary = "Merge a bundle into the cache",
	.help = "The whole bundle is checked first: a damaged one changes nothing. If the daemon "
		"has\n"
		"trusted keys, every entry must be signed by one of them. To serve from a bundle\n"
		"without copying it, start the daemon with --bundle, or set CUBIND_BUNDLE.\n",
	.run = run_import,
};
