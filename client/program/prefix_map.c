#include "client/program/prefix_map.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OPTION "-ffile-prefix-map="

bool prefix_map_find(const char *option, size_t nth, struct span *old)
{
	for (size_t i = 0; i <= nth; i++) {
		option = strstr(option, OPTION);
		if (!option)
			return false;
		option += strlen(OPTION);
	}
	*old = span_of(option, strcspn(option, "="));
	return option[old->len] == '=';
}

void prefix_map_note(struct root_map *roots, struct span old, struct buf *maps)
{
	while (old.len > 1 && old.data[old.len - 1] == '/')
		old.len--;
	size_t index = root_map_add(roots, old, ROOT_DIRECTORY);
	buf_append(maps, &index, sizeof(index));
	roots->arena->failed |= maps->failed;
}

/* Compilers compare a path with OLD as text, and not by components. */
static void put_place(struct buf *out, struct root *root, const char *path, struct span old)
{
	if (text_starts_with(path, (const char *)old.data))
		buf_printf(out, "in %s\n", path + old.len);
	else
		buf_append_text(out, "apart\n");
	root->mapped |= path_is_within(path, old);
}

const char *prefix_map_places(struct root_map *roots, const struct buf *maps)
{
	const size_t *indexes = (const size_t *)maps->data;
	char *cwd = maps->len ? get_current_dir_name() : NULL;
	SCOPED(buf) out = { 0 };

	if (!maps->len)
		return NULL;
	buf_append_text(&out, "(the paths under -ffile-prefix-map)=");
	for (size_t map = 0; cwd && map < maps->len / sizeof(*indexes); map++) {
		struct span old = roots->at[indexes[map]].text;
		put_place(&out, roots->at, cwd, old);
		for (struct root *root = roots->at + 1; root < roots->at + roots->count; root++)
			if (root->kind != ROOT_OUTPUT)
				put_place(&out, root, (const char *)root->text.data, old);
	}
	const char *kept = arena_text(roots->arena, buf_text(&out));
	roots->arena->failed |= !cwd || !kept;
	free(cwd);
	return kept;
}
