/* cubinctl import */
#include "client/cli/cmd/commands.h"
#include "client/cli/util/bundle_batches.h"

/* A bundle is gone through twice, so that a bad entry near its end leaves the cache untouched. */
enum pass {
	PASS_CHECK,
	PASS_STORE,
};

struct import {
	enum pass pass;
	size_t manifests;
};

static int send_batch(void *context, const char *path, struct buf *batch)
{
	struct import *import = context;
	SCOPED(buf) storage = { 0 };
	struct span reply;
	struct why why;

	if (import->pass == PASS_CHECK)
		field_put_number(batch, TRANSFER_CHECK_ONLY, 1);
	if (batch->failed)
		return cli_fail("out of memory");
	struct command command = { .name = "import", .data = buf_span(batch) };
	int r = rpc_command(&command, &storage, &reply, &why);
	import->manifests += r ? 0 : fields_count(reply, TRANSFER_MANIFEST);
	return r ? cli_fail("cannot import %s: %s", path, why.text) : CLI_DONE;
}

static int run_import(int argc, char **argv)
{
	struct import import = { .pass = PASS_CHECK };
	struct bundle bundle;
	struct why why;

	cli_parse(argc, argv, NULL, 1, 1);
	const char *path = argv[optind];
	int status = bundle_open(&bundle, path, cli_sha256, &why) < 0
			     ? cli_fail("%s", why.text)
			     : bundle_each_batch(path, &bundle, send_batch, &import);
	import.pass = PASS_STORE;
	if (status == CLI_DONE)
		status = bundle_each_batch(path, &bundle, send_batch, &import);
	size_t count = status == CLI_DONE ? bundle.count - import.manifests : 0;
	if (status == CLI_DONE)
		printf("%zu %s imported\n", count, count == 1 ? "entry" : "entries");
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
