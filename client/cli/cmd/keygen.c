/* cubinctl keygen: an Ed25519 pair, in the PEM forms that OpenSSL reads and writes. */
#include "client/cli/cmd/commands.h"
#include "client/util/crypto.h"
#include "proto/util/io.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Never over another file: the entries that a lost key has signed could not be trusted again. */
static int create(const char *path, mode_t mode, BIO *pem)
{
	char *text;
	long len = cli_crypto()->BIO_ctrl(pem, BIO_CTRL_INFO, 0, &text);
	SCOPED_FD fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

	if (fd < 0)
		return cli_fail("cannot create %s: %s", path, strerror(errno));
	int r = io_write(fd, span_of(text, (size_t)len));
	if (r == 0 && fsync(fd) < 0)
		r = -errno;
	if (r == 0)
		return CLI_DONE;
	unlink(path);
	return cli_fail("cannot write %s: %s", path, strerror(-r));
}

static int write_pair(const char *prefix, BIO *secret, BIO *public)
{
	char secret_path[PATH_MAX], public_path[PATH_MAX];

	if (strlen(prefix) + sizeof(".key") > PATH_MAX)
		return cli_fail("the prefix is too long for a path");
	stpcpy(stpcpy(secret_path, prefix), ".key");
	stpcpy(stpcpy(public_path, prefix), ".pub");
	if (create(secret_path, 0600, secret) != CLI_DONE)
		return CLI_FAILED;
	if (create(public_path, 0644, public) != CLI_DONE) {
		unlink(secret_path);
		return CLI_FAILED;
	}
	cli_print_word(stdout, secret_path);
	fputs(": secret, for --sign-key\n", stdout);
	cli_print_word(stdout, public_path);
	fputs(": public, for --trust-key\n", stdout);
	return CLI_DONE;
}

static int run_keygen(int argc, char **argv)
{
	cli_parse(argc, argv, NULL, 1, 1);
	if (!argv[optind][0])
		return cli_usage_error("the prefix is empty");

	const struct crypto *crypto = cli_crypto();
	EVP_PKEY_CTX *context = crypto->EVP_PKEY_CTX_new_id(EVP_PKEY_ED25519, NULL);
	BIO *secret = crypto->BIO_new(crypto->BIO_s_secmem()),
	    *public = crypto->BIO_new(crypto->BIO_s_secmem());
	EVP_PKEY *key = NULL;
	bool made = context && secret && public && crypto->EVP_PKEY_keygen_init(context) == 1 &&
		    crypto->EVP_PKEY_keygen(context, &key) == 1 &&
		    crypto->PEM_write_bio_PrivateKey(secret, key, NULL, NULL, 0, NULL, NULL) == 1 &&
		    crypto->PEM_write_bio_PUBKEY(public, key) == 1;
	int status = made ? write_pair(argv[optind], secret, public)
			  : cli_fail("libcrypto could not make an Ed25519 key");

	crypto->EVP_PKEY_free(key);
	crypto->BIO_free(public);
	crypto->BIO_free(secret);
	crypto->EVP_PKEY_CTX_free(context);
	return status;
}

const struct cli_command cli_keygen = {
	.name = "keygen",
	.usage = "PREFIX",
	.summary = "Make a key pair for signing shared entries",
	.help = "Writes PREFIX.key, which only its owner can read, and PREFIX.pub. Neither may "
		"exist.\n"
		"A daemon signs what it uploads and exports with --sign-key PREFIX.key, and "
		"accepts\n"
		"such entries with --trust-key PREFIX.pub.\n",
	.run = run_keygen,
};
