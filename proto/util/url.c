/* libcurl has a parser, but a daemon may be built, or run, without libcurl. */
#include "proto/util/url.h"

#include "proto/util/units.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

/* In place. A "%" that begins no escape stands for itself. */
static const char *percent_decode(char *text)
{
	char *out = text;

	for (const char *at = text; *at; at++) {
		if (at[0] == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
			*out++ = (char)strtol((char[]){ at[1], at[2], 0 }, NULL, 16);
			at += 2;
		} else {
			*out++ = *at;
		}
	}
	*out = 0;
	return text[0] ? text : NULL;
}

static void split_user(struct url *url, char *text)
{
	char *colon = strchr(text, ':');

	if (colon) {
		*colon = 0;
		url->password = percent_decode(colon + 1);
	}
	url->user = percent_decode(text);
}

static int split_host(struct url *url, char *text, struct why *why)
{
	bool bracketed = text[0] == '[';
	char *end = text + bracketed;
	uint64_t port;

	url->host = end;
	end += strspn(end, bracketed ? HOST_CHARACTERS ":%" : HOST_CHARACTERS);
	if (end == url->host || (bracketed && *end != ']') ||
	    (end[bracketed] && end[bracketed] != ':'))
		return why_set(why, -EINVAL, "the URL has no valid host");
	if (end[bracketed])
		url->port = end + bracketed + 1;
	*end = 0;
	if (url->port && (!parse_count(url->port, &port) || port == 0 || port > 65535))
		return why_set(why, -EINVAL, "the URL's port is not a number from 1 to 65535");
	return 0;
}

int url_parse(struct url *url, const char *text, struct arena *arena, struct why *why)
{
	size_t scheme_len = strspn(text, HOST_CHARACTERS);

	*url = (struct url){ 0 };
	if (!text_starts_with(text + scheme_len, "://"))
		return why_set(why, -EINVAL, "it is not a URL, such as redis://host:6379");
	for (const char *at = text; *at; at++)
		if ((uint8_t)*at <= ' ' || (uint8_t)*at >= 0x7F || *at == '#')
			return why_set(why, -EINVAL,
				       "the URL has a blank, a \"#\" or a byte that is not ASCII; "
				       "write it as %%XX");

	const char *start = text + scheme_len + 3;
	const char *path = start + strcspn(start, "/?");
	const char *query = path + strcspn(path, "?");
	const char *at_sign = strrchr(start, '@');
	/* Otherwise a part of the password would be taken for the host, and be shown. */
	if (at_sign && at_sign >= path)
		return why_set(why, -EINVAL,
			       "the URL has an \"@\" after a \"/\" or \"?\"; in a password, write "
			       "those as %%2F and %%3F, and elsewhere \"@\" as %%40");
	const char *host = at_sign ? at_sign + 1 : start;
	struct span trimmed = span_of(path, (size_t)(query - path));
	while (trimmed.len && trimmed.data[trimmed.len - 1] == '/')
		trimmed.len--;

	char *user = arena_copy(arena, span_of(start, at_sign ? (size_t)(at_sign - start) : 0));
	char *host_and_port = arena_copy(arena, span_of(host, (size_t)(path - host)));
	char *label = arena_array(arena, strlen(text) + 1, 1);
	url->scheme = arena_copy(arena, span_of(text, scheme_len));
	url->authority = arena_text(arena, host_and_port);
	url->path = arena_copy(arena, trimmed);
	url->query = arena_text(arena, query);
	if (arena->failed)
		return why_set(why, -ENOMEM, "out of memory");
	stpcpy(stpcpy(mempcpy(label, text, scheme_len + 3), url->authority), url->path);
	url->label = label;
	split_user(url, user);
	return split_host(url, host_and_port, why);
}
