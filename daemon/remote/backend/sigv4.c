#include "daemon/remote/backend/sigv4.h"

#include "daemon/util/alloc.h"
#include "daemon/util/digest.h"

#include <ctype.h>
#include <openssl/hmac.h>
#include <stdlib.h>
#include <string.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define BLANKS " \t"

struct header {
	char *name;
	const char *value;
};

static const char *text_of(struct buf *buf)
{
	return must(buf_text(buf));
}

static struct digest_text hash(struct span bytes)
{
	uint8_t digest[DIGEST_SIZE];

	digest_of(digest, bytes, span_of(NULL, 0));
	return digest_format(digest);
}

/* Headers with one name keep the order in which they are sent. */
static int by_name(const void *a, const void *b)
{
	const struct header *first = a, *second = b;
	int order = strcmp(first->name, second->name);

	return order ? order : first->name < second->name ? -1 : 1;
}

/* Returns an array of struct header that points into `lines`. libcurl sends no empty header. */
static struct buf sorted_headers(char *lines)
{
	struct buf found = { 0 };

	for (char *line; (line = strsep(&lines, "\n")) && *line;) {
		struct header header = { .name = strsep(&line, ":") };
		header.value = line ? line + strspn(line, BLANKS) : "";
		for (char *at = header.name; *at; at++)
			*at = (char)tolower((unsigned char)*at);
		if (*header.value)
			buf_append(&found, &header, sizeof(header));
	}
	if (found.len)
		qsort(found.data, found.len / sizeof(struct header), sizeof(struct header),
		      by_name);
	return found;
}

static void put_value(struct buf *out, const char *value)
{
	for (const char *space = ""; *value; space = " ") {
		int len = (int)strcspn(value, BLANKS);
		buf_printf(out, "%s%.*s", space, len, value);
		value += len + strspn(value + len, BLANKS);
	}
}

/* Appends the canonical headers to `out`, and their names to `names`. */
static void put_canonical_headers(struct buf *out, struct buf *names, const char *lines)
{
	char *copy = must(strdup(lines));
	SCOPED(buf) sorted = sorted_headers(copy);
	const struct header *headers = (const struct header *)sorted.data;

	for (size_t i = 0; i < sorted.len / sizeof(*headers); i++) {
		if (i && strcmp(headers[i].name, headers[i - 1].name) == 0) {
			buf_append_text(out, ",");
		} else {
			buf_printf(out, "\n%s:", headers[i].name);
			buf_printf(names, "%s%s", i ? ";" : "", headers[i].name);
		}
		put_value(out, headers[i].value);
	}
	out->failed |= sorted.failed;
	free(copy);
}

/* The key passes through each part of the scope, and then signs the text. */
static struct digest_text sign(const struct sigv4_request *request, const char *day,
			       const char *text)
{
	const char *steps[] = { day, request->region, "s3", "aws4_request", text };
	uint8_t mac[DIGEST_SIZE] = { 0 };
	SCOPED(buf) key = { 0 };

	buf_printf(&key, "AWS4%s", request->secret);
	for (size_t i = 0; i < COUNT_OF(steps); i++) {
		HMAC(EVP_sha256(), text_of(&key), (int)key.len, (const uint8_t *)steps[i],
		     strlen(steps[i]), mac, NULL);
		key.len = 0;
		buf_append(&key, mac, sizeof(mac));
	}
	return digest_format(mac);
}

void sigv4_sign(const struct sigv4_request *request, struct buf *headers)
{
	const char *host = strstr(request->url, "://") + strlen("://"), *path = strchr(host, '/');
	SCOPED(buf) canonical = { 0 }, names = { 0 }, scope = { 0 }, text = { 0 };
	struct digest_text payload = hash(request->payload);
	char moment[32], day[16];
	struct tm utc;

	gmtime_r(&request->now, &utc);
	strftime(moment, sizeof(moment), "%Y%m%dT%H%M%SZ", &utc);
	strftime(day, sizeof(day), "%Y%m%d", &utc);
	if (strncasecmp(text_of(headers), "Host:", 5) != 0 &&
	    !strcasestr(text_of(headers), "\nHost:"))
		buf_printf(headers, "Host: %.*s\n", (int)(path - host), host);
	buf_printf(headers, "x-amz-date: %s\nx-amz-content-sha256: %s\n", moment, payload.text);
	if (request->token && *request->token)
		buf_printf(headers, "x-amz-security-token: %s\n", request->token);

	buf_printf(&canonical, "%s\n%s\n", request->method, path);
	put_canonical_headers(&canonical, &names, text_of(headers));
	buf_printf(&canonical, "\n\n%s\n%s", text_of(&names), payload.text);
	buf_printf(&scope, "%s/%s/s3/aws4_request", day, request->region);
	buf_printf(&text, ALGORITHM "\n%s\n%s\n%s", moment, text_of(&scope),
		   hash(buf_span(&canonical)).text);
	buf_printf(headers,
		   "Authorization: " ALGORITHM
		   " Credential=%s/%s, SignedHeaders=%s, Signature=%s\n",
		   request->key_id, buf_text(&scope), buf_text(&names),
		   sign(request, day, text_of(&text)).text);
	headers->failed |= canonical.failed;
}
