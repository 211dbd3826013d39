#include "client/dropin/elf.h"

#include <stdatomic.h>
#include <stdint.h>

struct gnu_hash {
	uint32_t bucket_count;
	uint32_t first_symbol;
	uint32_t bloom_count;
	uint32_t bloom_shift;
	ElfW(Addr) bloom[];
};

const char *after_prefix(const char *text, const char *prefix)
{
	while (*prefix && *text == *prefix)
		text++, prefix++;
	return *prefix ? NULL : text;
}

bool names_equal(const char *name, const char *other)
{
	const char *rest = after_prefix(name, other);

	return rest && !*rest;
}

static const ElfW(Dyn) * find_entry(const ElfW(Dyn) * entry, ElfW(Sxword) tag)
{
	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry;
	return NULL;
}

static void *at_address(ElfW(Addr) address)
{
	return (void *)address; /* NOLINT(performance-no-int-to-ptr): the loader's addresses. */
}

/* The loader relocates these entries in place, unless the section is read-only. */
static const void *find_table(const struct link_map *image, ElfW(Sxword) tag)
{
	const ElfW(Dyn) *entry = find_entry(image->l_ld, tag);

	if (!entry)
		return NULL;
	ElfW(Addr) address = entry->d_un.d_ptr;
	return at_address(address < image->l_addr ? address + image->l_addr : address);
}

const struct link_map *elf_first(void)
{
	return _r_debug.r_map;
}

const struct link_map *elf_self(void)
{
	const struct link_map *image = elf_first();

	while (image && image->l_ld != _DYNAMIC)
		image = image->l_next;
	return image;
}

/* A library's code lies between its base and its dynamic section. */
bool elf_precedes_self(const void *code)
{
	const struct link_map *self = elf_self();

	for (const struct link_map *image = elf_first()->l_next; image && image != self;
	     image = image->l_next)
		if ((uintptr_t)code >= image->l_addr && (uintptr_t)code < (uintptr_t)image->l_ld)
			return true;
	return false;
}

static const uint32_t *buckets_of(const struct gnu_hash *hash)
{
	return (const uint32_t *)(hash->bloom + hash->bloom_count);
}

/* A chain's last member has its lowest bit set. */
static bool ends_chain(const struct gnu_hash *hash, uint32_t symbol)
{
	return buckets_of(hash)[hash->bucket_count + symbol - hash->first_symbol] & 1;
}

static uint32_t count_symbols(const struct link_map *image)
{
	const struct gnu_hash *hash = find_table(image, DT_GNU_HASH);
	const uint32_t *old_hash = find_table(image, DT_HASH);
	uint32_t last = 0;

	if (old_hash || !hash)
		return old_hash ? old_hash[1] : 0;
	for (uint32_t i = 0; i < hash->bucket_count; i++)
		last = buckets_of(hash)[i] > last ? buckets_of(hash)[i] : last;
	if (last < hash->first_symbol)
		return hash->first_symbol;
	while (!ends_chain(hash, last))
		last++;
	return last + 1;
}

/* The run of symbols among which the name must be. */
static void find_candidates(const struct link_map *image, const char *name, uint32_t *first,
			    uint32_t *end)
{
	const struct gnu_hash *hash = find_table(image, DT_GNU_HASH);
	uint32_t code = 5381;

	if (!hash || !hash->bucket_count) {
		*first = 0;
		*end = count_symbols(image);
		return;
	}
	for (; *name; name++)
		code = code * 33 + (uint8_t)*name;
	*first = *end = buckets_of(hash)[code % hash->bucket_count];
	while (*first && !ends_chain(hash, (*end)++))
		;
}

void *elf_function(const struct link_map *image, const char *name)
{
	const ElfW(Sym) *symbols = find_table(image, DT_SYMTAB);
	const char *strings = find_table(image, DT_STRTAB);
	uint32_t first, end;

	find_candidates(image, name, &first, &end);
	for (uint32_t i = first; i < end; i++) {
		if (names_equal(strings + symbols[i].st_name, name) &&
		    symbols[i].st_shndx != SHN_UNDEF &&
		    ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
			return at_address(image->l_addr + symbols[i].st_value);
	}
	return NULL;
}

const char *elf_soname(const struct link_map *image)
{
	const ElfW(Dyn) *entry = find_entry(image->l_ld, DT_SONAME);

	return entry ? (const char *)find_table(image, DT_STRTAB) + entry->d_un.d_val : "";
}

const char *elf_next_needed(const struct link_map *image, size_t *cursor)
{
	const ElfW(Dyn) *entry = image->l_ld ? find_entry(image->l_ld + *cursor, DT_NEEDED) : NULL;

	if (!entry)
		return NULL;
	*cursor = (size_t)(entry - image->l_ld) + 1;
	return (const char *)find_table(image, DT_STRTAB) + entry->d_un.d_val;
}

/* The cursor runs downwards, so that the symbols are counted once. Symbol 0 is no symbol. */
const char *elf_next_import(const struct link_map *image, size_t *cursor)
{
	const ElfW(Sym) *symbols = find_table(image, DT_SYMTAB);

	if (*cursor == 0)
		*cursor = count_symbols(image);
	while (*cursor > 1)
		if (symbols[--*cursor].st_shndx == SHN_UNDEF)
			return (const char *)find_table(image, DT_STRTAB) +
			       symbols[*cursor].st_name;
	return NULL;
}

void *elf_next_cached(void *_Atomic *cache, const char *name)
{
	void *function = atomic_load_explicit(cache, memory_order_relaxed);

	if (function)
		return function;
	const struct link_map *self = elf_self(), *image = self;
	while (!function && image && (image = image->l_next))
		function = elf_function(image, name);
	/* Where libc was loaded first, only our own calls get here. */
	for (image = elf_first(); !function && image != self; image = image->l_next)
		function = elf_function(image, name);
	atomic_store_explicit(cache, function, memory_order_relaxed);
	return function;
}

void *next_dlsym(void)
{
	static void *_Atomic cache;

	return elf_next_cached(&cache, "dlsym");
}

void *next_dlvsym(void)
{
	static void *_Atomic cache;

	return elf_next_cached(&cache, "dlvsym");
}

void *real_lookup(void *handle, const struct symbol *symbol)
{
	void *(*by_name)(void *, const char *) = next_dlsym();
	void *(*by_version)(void *, const char *, const char *) = next_dlvsym();
	/* volatile rules out a tail call: libc must see the drop-in as the caller. */
	void *volatile found = symbol->version ? by_version(handle, symbol->name, symbol->version)
					       : by_name(handle, symbol->name);

	return found;
}
