#include "client/cli/util/origin_filter.h"

#include "client/cli/util/cli.h"
#include "client/util/crypto.h"
#include "proto/row.h"

#include <string.h>

#define SIGNER_DIGITS_MIN 8

int origin_filter_take_origin(void *filter, const char *value)
{
	static const char *const origins[] = { "compiled", "remote", "bundle", "unknown" };

	((struct origin_filter *)filter)->origin = value;
	return cli_take_choice("--origin", origins, COUNT_OF(origins)) < 0 ? CLI_USAGE : CLI_DONE;
}

static bool read_public_key(const char *path, char hex[SIGNER_DIGITS + 1])
{
	const struct crypto *crypto = cli_crypto();
	BIO *pem = crypto->BIO_new_file(path, "r");
	EVP_PKEY *key = pem ? crypto->PEM_read_bio_PUBKEY(pem, NULL, NULL, (void *)"") : NULL;
	EVP_PKEY *second = key ? crypto->PEM_read_bio_PUBKEY(pem, NULL, NULL, (void *)"") : NULL;
	uint8_t raw[SIGNER_DIGITS / 2];
	size_t len = sizeof(raw);
	bool good = key && !second && crypto->EVP_PKEY_get_raw_public_key(key, raw, &len) == 1;

	if (good)
		hex_encode(hex, raw, len);
	crypto->EVP_PKEY_free(second);
	crypto->EVP_PKEY_free(key);
	crypto->BIO_free(pem);
	return good;
}

int origin_filter_take_signer(void *target, const char *value)
{
	struct origin_filter *filter = target;
	size_t digits = strspn(value, "0123456789abcdef");

	if (!value[digits] && digits >= SIGNER_DIGITS_MIN && digits <= SIGNER_DIGITS)
		stpcpy(filter->signer, value);
	else if (!read_public_key(value, filter->signer))
		return cli_usage_error(
			"--signer takes a file with one public key, or %d or more of "
			"the digits that `cubinctl ls` shows; not \"%s\"",
			SIGNER_DIGITS_MIN, value);
	return CLI_DONE;
}

bool origin_filter_passes(const struct origin_filter *filter, struct span row)
{
	return (!filter->origin || strcmp(filter->origin, row_text(row, "origin")) == 0) &&
	       text_starts_with(row_text(row, "signer"), filter->signer);
}
