#include "client/dropin/scope.h"

#include "client/util/process.h"
#include "proto/util/arena.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct image_search {
	bool (*visit)(const struct link_map *image, void *context);
	void *context;
	const struct link_map *found;
};

/* The loader holds its lock during this callback, so one call can walk the whole list. */
static int search_locked(struct dl_phdr_info *info, size_t size, void *context)
{
	struct image_search *search = context;

	(void)info;
	(void)size;
	search->found = elf_first();
	while (search->found && !search->visit(search->found, search->context))
		search->found = search->found->l_next;
	return 1;
}

const struct link_map *scope_search(bool (*visit)(const struct link_map *image, void *context),
				    void *context)
{
	struct image_search search = { .visit = visit, .context = context };

	/* A fork would leave the loader's lock held in the child; it waits for ours. */
	process_lock();
	dl_iterate_phdr(search_locked, &search);
	process_unlock();
	return search.found;
}

static int take_load_count(struct dl_phdr_info *info, size_t size, void *count)
{
	(void)size;
	*(unsigned long long *)count = info->dlpi_adds;
	return 1;
}

unsigned long long scope_load_count(void)
{
	unsigned long long count = 0;

	process_lock();
	dl_iterate_phdr(take_load_count, &count);
	process_unlock();
	return count;
}

const struct link_map *scope_image_at(const void *address)
{
	struct link_map *image = NULL;
	Dl_info info;

	return dladdr1(address, &info, (void **)&image, RTLD_DL_LINKMAP) ? image : NULL;
}

/* A library and all that need it, however indirectly: it sees whatever any of them needs. */
struct family {
	const struct link_map *caller;
	struct arena arena;
	const char **paths; /* by place in the loader's list; NULL for those outside the family */
	size_t count;
};

static bool is_called(const struct link_map *image, const char *needed)
{
	const char *slash = strrchr(image->l_name, '/');

	return !strcmp(needed, elf_soname(image)) || !strcmp(needed, image->l_name) ||
	       (slash && !strcmp(needed, slash + 1));
}

static bool needs(const struct link_map *image, const struct link_map *other)
{
	const char *needed;

	for (size_t cursor = 0; (needed = elf_next_needed(image, &cursor));)
		if (is_called(other, needed))
			return true;
	return false;
}

static size_t count_images(void)
{
	size_t count = 0;

	for (const struct link_map *image = elf_first(); image; image = image->l_next)
		count++;
	return count;
}

static void join_family(struct family *family, const struct link_map *member)
{
	size_t place = 0;

	for (const struct link_map *image = member; image->l_prev; image = image->l_prev)
		place++;
	if (family->paths[place] || family->arena.failed)
		return;
	family->paths[place] = arena_text(&family->arena, member->l_name);
	for (const struct link_map *image = elf_first(); image; image = image->l_next)
		if (needs(image, member))
			join_family(family, image);
}

static bool gather_family(const struct link_map *image, void *context)
{
	struct family *family = context;

	if (image != family->caller)
		return false;
	size_t count = count_images();
	family->paths = arena_array(&family->arena, count, sizeof(*family->paths));
	if (family->paths) {
		family->count = count;
		join_family(family, image);
	}
	return true;
}

static void *find_in_family(const struct symbol *symbol, const void *caller)
{
	struct family family = { .caller = scope_image_at(caller) };
	void *found = NULL;

	scope_search(gather_family, &family);
	/* The first place is the program's, whose scope is the global one. */
	for (size_t i = 1; !found && i < family.count; i++) {
		void *handle =
			family.paths[i] ? dlopen(family.paths[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;
		if (handle) {
			found = real_lookup(handle, symbol);
			dlclose(handle);
		}
	}
	arena_deinit(&family.arena);
	return found;
}

void *scope_default(const struct symbol *symbol, const void *caller)
{
	/* With a version, the global scope would give our own stub. */
	void *found = real_lookup(symbol->version ? RTLD_NEXT : RTLD_DEFAULT, symbol);

	return found ? found : find_in_family(symbol, caller);
}

/* RTLD_NEXT goes through the scope of the object whose loading brought the caller in. */
struct successor {
	const struct symbol *symbol;
	const struct link_map *caller;
	bool global;
	bool past_self; /* nothing between the caller and the drop-in defines the symbol */
	void *found;
};

static const struct link_map *root_of(const struct link_map *member)
{
	for (const struct link_map *image = elf_first(); image != member; image = image->l_next)
		if (needs(image, member))
			return root_of(image);
	return member;
}

/* The program and what is preloaded come before the loader itself; what is opened, after it. */
static bool is_global_root(const struct link_map *root)
{
	while (root && root->l_addr != _r_debug.r_ldbase)
		root = root->l_next;
	return root != NULL;
}

/* NVIDIA's libraries have one version, named as they are. */
static void *definition(const struct link_map *image, const struct symbol *symbol)
{
	bool fits = !symbol->version || !strcmp(elf_soname(image), symbol->version);

	return fits ? elf_function(image, symbol->name) : NULL;
}

static void enqueue(const struct link_map **queue, size_t *count, const char *needed)
{
	const struct link_map *image = elf_first();
	size_t place = 0;

	while (image && !is_called(image, needed))
		image = image->l_next;
	while (place < *count && queue[place] != image)
		place++;
	if (image && place == *count)
		queue[(*count)++] = image;
}

/* A library's scope is itself and what it needs, breadth first. */
static void search_local(struct successor *next, const struct link_map *root)
{
	const struct link_map **queue = calloc(count_images() + 1, sizeof(*queue));
	bool past_caller = false;
	const char *needed;
	size_t count = 0;

	if (queue)
		queue[count++] = root;
	for (size_t i = 0; i < count && !next->found; i++) {
		if (past_caller)
			next->found = definition(queue[i], next->symbol);
		past_caller |= queue[i] == next->caller;
		for (size_t cursor = 0; (needed = elf_next_needed(queue[i], &cursor));)
			enqueue(queue, &count, needed);
	}
	free(queue);
}

static bool find_successor(const struct link_map *image, void *context)
{
	struct successor *next = context;

	if (image != next->caller)
		return false;
	const struct link_map *root = root_of(image), *self = elf_self();
	next->global = is_global_root(root);
	if (!next->global)
		search_local(next, root);
	while (next->global && !next->found && (image = image->l_next) && image != self)
		next->found = definition(image, next->symbol);
	next->past_self = image == self;
	return true;
}

void *scope_next(const struct symbol *symbol, const void *caller)
{
	struct successor next = { .symbol = symbol, .caller = scope_image_at(caller) };

	scope_search(find_successor, &next);
	if (next.past_self)
		return real_lookup(RTLD_NEXT, symbol);
	/* The loader's list has the libraries that were opened locally too. */
	return next.global && !scope_default(symbol, NULL) ? NULL : next.found;
}
