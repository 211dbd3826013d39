#include "client/entry/root_map.h"

#include "proto/roots.h"
#include "proto/util/path.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool is_name_byte(uint8_t byte)
{
	return isalnum(byte) || byte >= 0x80 || (byte && strchr("_.+@~-", byte));
}

bool path_is_within(const char *path, struct span dir)
{
	return strncmp(path, (const char *)dir.data, dir.len) == 0 &&
	       (path[dir.len] == '/' || !path[dir.len]);
}

static void append(struct root_map *map, struct root root)
{
	if (map->count == map->room) {
		struct root *more = arena_array(map->arena, 2 * map->room + 16, sizeof(*more));
		if (!more)
			return;
		if (map->count)
			memcpy(more, map->at, map->count * sizeof(*more));
		map->at = more;
		map->room = 2 * map->room + 16;
	}
	root.text = span_of_text(arena_copy(map->arena, root.text));
	root.hidden |= root.text.len <= (root.text.len && root.text.data[0] == '/');
	map->at[map->count++] = root;
}

void root_map_init(struct root_map *map, struct arena *arena)
{
	char cwd[PATH_MAX];

	*map = (struct root_map){ .arena = arena };
	append(map, (struct root){ .text = span_of_text(getcwd(cwd, sizeof(cwd)) ? cwd : "."),
				   .hidden = true });
}

/* An output may not be there yet. Returns "" if its directory is not there either. */
static const char *resolve_links(const char *path, char resolved[PATH_MAX])
{
	char dir[PATH_MAX], above[PATH_MAX];

	if (realpath(path, resolved))
		return resolved;
	snprintf(dir, sizeof(dir), "%s", path);
	path_strip_last(dir);
	return realpath(dir, above) && path_join(resolved, above, basename(path)) == 0 ? resolved
										       : "";
}

size_t root_map_add(struct root_map *map, struct span text, enum root_kind kind)
{
	size_t index = 1;
	char resolved[PATH_MAX];

	while (index < map->count &&
	       (map->at[index].kind != kind || !span_equal(map->at[index].text, text)))
		index += 2;
	if (index < map->count)
		return index;
	/* Tools drop a leading "./", and ".." leads elsewhere once links are resolved. */
	append(map, (struct root){ .text = text, .kind = kind, .hidden = text.data[0] == '.' });
	if (map->arena->failed)
		return 0;
	const char *given = (const char *)map->at[index].text.data;
	append(map,
	       (struct root){ .text = span_of_text(resolve_links(given, resolved)), .kind = kind });
	return map->arena->failed ? 0 : index;
}

const char *root_map_name(const struct root_map *map, size_t index, const char *rest)
{
	const struct root *root = &map->at[index];
	char name[ROOT_NAME_SIZE];

	root_name_put(name, index);
	return arena_printf(map->arena, "%s%s",
			    root->kind == ROOT_FIXED ? (const char *)root->text.data : name, rest);
}

size_t root_map_find(const struct root_map *map, const char *path)
{
	size_t found = 0;

	for (size_t i = 1; i < map->count; i++)
		if (!map->at[i].hidden &&
		    (!found || map->at[i].text.len > map->at[found].text.len) &&
		    path_is_within(path, map->at[i].text))
			found = i;
	return found;
}

const char *root_map_to_virtual(const struct root_map *map, const char *path)
{
	size_t index = root_map_find(map, path);
	char rest[PATH_MAX + 1];

	if (index)
		return root_map_name(map, index, path + map->at[index].text.len);
	if (path[0] == '/')
		return path;
	snprintf(rest, sizeof(rest), "/%s", path);
	return root_map_name(map, 0, rest);
}

/* Returns the length of the virtual root that `text` begins with; or 0. */
static size_t parse_root(const struct root_map *map, struct span text, size_t *index)
{
	struct root_name name = root_name_parse(text);

	*index = name.index;
	return name.index < map->count && name.depth == ROOT_PADDING_DEPTH ? name.len : 0;
}

bool root_map_to_real(const struct root_map *map, const char *path, char real[PATH_MAX])
{
	size_t index = 0, len = parse_root(map, span_of_text(path), &index);
	struct span root = !len ? span_of("", 0) : index ? map->at[index].text : span_of(".", 1);

	if ((!len && text_starts_with(path, ROOT_PREFIX)) ||
	    root.len + strlen(path + len) >= PATH_MAX)
		return false;
	stpcpy(mempcpy(real, root.data, root.len), path + len);
	return true;
}

/* A colour's escape sequence ends in a letter, and comes right before a path. */
static bool starts_word(struct span text, size_t at)
{
	size_t back = at;

	if (at == 0 || (!is_name_byte(text.data[at - 1]) && text.data[at - 1] != '/'))
		return true;
	while (--back && (isdigit(text.data[back - 1]) || text.data[back - 1] == ';'))
		;
	return back >= 2 && memcmp(text.data + back - 2, "\033[", 2) == 0;
}

size_t root_map_find_in_text(const struct root_map *map, struct span rest)
{
	size_t found = 0;

	for (size_t i = 1; i < map->count; i++) {
		const struct root *root = &map->at[i];
		size_t len = root->text.len;
		if (root->hidden || len > rest.len || (found && len <= map->at[found].text.len) ||
		    memcmp(rest.data, root->text.data, len) != 0)
			continue;
		uint8_t next = len < rest.len ? rest.data[len] : ' ';
		if (next == '/' ? root_is_directory(root)
				: !is_name_byte(next) &&
					  (root->text.data[0] == '/' || !root_is_directory(root)))
			found = i;
	}
	return found;
}

void root_map_hide(struct root_map *map, struct span text, struct buf *out)
{
	for (size_t at = 0; at < text.len;) {
		size_t index =
			starts_word(text, at)
				? root_map_find_in_text(map, span_of(text.data + at, text.len - at))
				: 0;
		if (!index) {
			buf_append(out, text.data + at++, 1);
			continue;
		}
		buf_append_text(out, root_map_name(map, index, ""));
		map->at[index].in_messages = true;
		at += map->at[index].text.len;
	}
}

void root_map_reveal(const struct root_map *map, struct span text, struct buf *out)
{
	for (size_t at = 0, index; at < text.len;) {
		size_t len = parse_root(map, span_of(text.data + at, text.len - at), &index);
		struct span put = len ? map->at[index].text : span_of(text.data + at, 1);
		buf_append(out, put.data, put.len);
		at += len ? len : 1;
	}
}

const char *root_map_spell(const struct root_map *map, const char *text)
{
	SCOPED(buf) out = { 0 };

	root_map_reveal(map, span_of_text(text), &out);
	const char *kept = arena_text(map->arena, buf_text(&out));
	return kept ? kept : text;
}

const char *const system_directories[] = { "/usr", "/etc", "/bin", "/lib", "/lib64", NULL };

bool tools_may_look_in(const char *rest)
{
	return !strstr(rest, "-packages/") && !text_starts_with(rest, "/src/");
}
