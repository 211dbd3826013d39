#include "client/program/loader_cache.h"

#include "proto/limits.h"

#include <string.h>

/* Before glibc 2.32, a table in an older format comes first. */
#define MAGIC "glibc-ld.so.cache1.1"

struct cache_header {
	char magic[sizeof(MAGIC) - 1];
	uint32_t count;
	uint32_t unused[6];
};

/* Its strings are given as offsets from the header. */
struct cache_row {
	uint32_t flags;
	uint32_t name;
	uint32_t path;
	uint32_t unused[3];
};

bool loader_cache_find(const char *name, struct buf *out)
{
	SCOPED(buf) file = { 0 };
	struct cache_header header;
	struct cache_row row;
	bool found = false;

	if (buf_read_file(&file, "/etc/ld.so.cache", 64 * MIB) < 0 || !file.len)
		return false;
	const char *text = buf_text(&file), *start = memmem(text, file.len, MAGIC, strlen(MAGIC));
	size_t size = start ? file.len - (size_t)(start - text) : 0;
	if (size < sizeof(header))
		return false;
	memcpy(&header, start, sizeof(header));
	for (size_t i = 0; i < header.count && i < (size - sizeof(header)) / sizeof(row); i++) {
		memcpy(&row, start + sizeof(header) + i * sizeof(row), sizeof(row));
		if (row.name >= size || row.path >= size || strcmp(start + row.name, name) != 0)
			continue;
		buf_printf(out, "%s\n", start + row.path);
		found = true;
	}
	return found;
}

bool loader_cache_decides(const char *path)
{
	static const char *const default_directories[] = { "/lib", "/usr/lib", NULL };
	const char *name = basename(path);
	SCOPED(buf) paths = { 0 };

	if (!text_starts_with(name, "lib") || !strstr(name, ".so"))
		return false;
	return text_starts_with_any(path, default_directories) ||
	       (loader_cache_find(name, &paths) && text_list_has(buf_text(&paths), "\n", path));
}
