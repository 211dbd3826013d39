#include "daemon/worker/prefetch.h"

#include "compiler/options.h"
#include "proto/limits.h"

#include <string.h>

#define DIRECTORIES_MAX 16
#define NAME_MAX_LEN 256

static struct span directories[DIRECTORIES_MAX];
static size_t directory_count;

void prefetch_begin(const struct request *request)
{
	struct option_use use;

	for (size_t cursor = 0;
	     directory_count < DIRECTORIES_MAX && option_next(request, &cursor, &use);)
		if (use.role == OPTION_INCLUDE_DIR && use.value_len)
			directories[directory_count++] = span_of(use.value, use.value_len);
}

static void propose_in(struct span dir, struct span name, void (*propose)(const char *path))
{
	bool slash = dir.len && dir.data[dir.len - 1] != '/';
	char path[LIMIT_PATH];

	if (dir.len + name.len + sizeof("/.stdh") > sizeof(path))
		return;
	char *end = mempcpy(path, dir.data, dir.len);
	end = mempcpy(stpcpy(end, slash ? "/" : ""), name.data, name.len);
	/* NVRTC tries a name that has no extension with this one too. */
	if (!memchr(name.data, '.', name.len)) {
		stpcpy(end, ".stdh");
		propose(path);
	}
	*end = 0;
	propose(path);
}

/* `at` is just after a "#". Gives the name with its opening quote or bracket, or nothing. */
static struct span included_name(const char *at)
{
	at = text_skip_spaces(at);
	if (!text_starts_with(at, "include"))
		return span_of(NULL, 0);
	at = text_skip_spaces(at + strlen("include"));
	if (*at != '"' && *at != '<')
		return span_of(NULL, 0);
	for (size_t len = 1; len < NAME_MAX_LEN && (uint8_t)at[len] > ' '; len++)
		if (at[len] == (*at == '<' ? '>' : '"'))
			return span_of(at, len);
	return span_of(NULL, 0);
}

void prefetch_includes(const char *path, struct span text, void (*propose)(const char *path))
{
	struct span own_dir = span_of(path, (size_t)(basename(path) - path));

	for (const uint8_t *hash = text.data + text.len;
	     (hash = memrchr(text.data, '#', (size_t)(hash - text.data)));) {
		struct span quoted = included_name((const char *)hash + 1);
		if (quoted.len < 2 || quoted.data[1] == '/')
			continue;
		struct span name = span_of(quoted.data + 1, quoted.len - 1);
		for (size_t i = directory_count; i--;)
			propose_in(directories[i], name, propose);
		if (quoted.data[0] == '"')
			propose_in(own_dir, name, propose);
	}
}
