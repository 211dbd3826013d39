/* A cubin is an ELF file. It may lie at any alignment, so its structs are copied out. */
#include "client/gpu/image.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#define SHT_CUDA_INFO SHT_LOPROC
#define SHT_CUDA_GLOBAL (SHT_LOPROC + 7)
#define SHT_CUDA_LOCAL (SHT_LOPROC + 9)
#define SHT_CUDA_SHARED (SHT_LOPROC + 10)
#define SHT_CUDA_RESERVED_SHARED (SHT_LOPROC + 21)
#define STO_CUDA_ENTRY 0x10
#define INFO_FORMAT_SIZED 4
#define INFO_FRAME_SIZE 0x11
#define INFO_REGISTERS 0x2F
#define RESERVED_SHARED_BYTES 1024 /* from sm_90 on, at the start of each kernel's section */
#define ABI_ARCH_IN_SECOND_BYTE 8 /* of e_flags; before that version, in the first */

struct cubin {
	struct span bytes;
	Elf64_Ehdr header;
	uint64_t section_count;
	struct span section_names;
	Elf64_Shdr symbols;
	struct why *why;
};

static int damaged(const struct cubin *cubin, const char *part, uint64_t index)
{
	return why_set(cubin->why, -EBADMSG, "is damaged: %s %llu is wrong", part,
		       (unsigned long long)index);
}

static int cut_short(const struct cubin *cubin, const char *part)
{
	return why_set(cubin->why, -EBADMSG,
		       "is cut short or damaged: its %s would lie beyond its %zu bytes", part,
		       cubin->bytes.len);
}

static Elf64_Shdr section_at(const struct cubin *cubin, uint64_t index)
{
	Elf64_Shdr section;

	memcpy(&section, cubin->bytes.data + cubin->header.e_shoff + index * sizeof(section),
	       sizeof(section));
	return section;
}

static bool takes_no_room(const Elf64_Shdr *section)
{
	uint32_t type = section->sh_type;

	return type == SHT_NULL || type == SHT_NOBITS || type == SHT_CUDA_GLOBAL ||
	       type == SHT_CUDA_LOCAL || type == SHT_CUDA_SHARED ||
	       type == SHT_CUDA_RESERVED_SHARED || section->sh_size == 0;
}

static struct span contents_of(const struct cubin *cubin, const Elf64_Shdr *section)
{
	if (takes_no_room(section))
		return span_of(NULL, 0);
	return span_of(cubin->bytes.data + section->sh_offset, section->sh_size);
}

/* Empty unless the section is a table of strings whose last one ends. */
static struct span strings_at(const struct cubin *cubin, uint64_t index)
{
	if (index >= cubin->section_count)
		return span_of(NULL, 0);
	Elf64_Shdr section = section_at(cubin, index);
	struct span strings = contents_of(cubin, &section);

	return section.sh_type == SHT_STRTAB && strings.len && !strings.data[strings.len - 1]
		       ? strings
		       : span_of(NULL, 0);
}

static int check_header(struct cubin *cubin)
{
	Elf64_Ehdr *header = &cubin->header;

	if (cubin->bytes.len < sizeof(*header))
		return cut_short(cubin, "header");
	memcpy(header, cubin->bytes.data, sizeof(*header));
	if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_machine != EM_CUDA ||
	    header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB)
		return why_set(cubin->why, -EBADMSG, "is not a 64-bit cubin");
	if (header->e_shentsize != sizeof(Elf64_Shdr) || header->e_shoff < sizeof(*header) ||
	    (header->e_phnum && header->e_phentsize != sizeof(Elf64_Phdr)))
		return why_set(cubin->why, -EBADMSG, "is damaged: its header is wrong");

	if (!span_holds(cubin->bytes, header->e_shoff, sizeof(Elf64_Shdr)))
		return cut_short(cubin, "table of sections");
	cubin->section_count = header->e_shnum ? header->e_shnum : section_at(cubin, 0).sh_size;
	if (cubin->section_count > (cubin->bytes.len - header->e_shoff) / sizeof(Elf64_Shdr))
		return cut_short(cubin, "table of sections");
	return 0;
}

static int check_extents(const struct cubin *cubin)
{
	const Elf64_Ehdr *header = &cubin->header;
	Elf64_Phdr segment;

	if (header->e_phnum &&
	    !span_holds(cubin->bytes, header->e_phoff, header->e_phnum * sizeof(segment)))
		return cut_short(cubin, "table of segments");
	for (size_t i = 0; i < header->e_phnum; i++) {
		memcpy(&segment, cubin->bytes.data + header->e_phoff + i * sizeof(segment),
		       sizeof(segment));
		if (segment.p_filesz &&
		    !span_holds(cubin->bytes, segment.p_offset, segment.p_filesz))
			return cut_short(cubin, "segments");
	}
	for (uint64_t i = 0; i < cubin->section_count; i++) {
		Elf64_Shdr section = section_at(cubin, i);
		if (!takes_no_room(&section) &&
		    !span_holds(cubin->bytes, section.sh_offset, section.sh_size))
			return cut_short(cubin, "sections");
	}
	return 0;
}

static unsigned arch_of(const Elf64_Ehdr *header)
{
	int shift = header->e_ident[EI_ABIVERSION] >= ABI_ARCH_IN_SECOND_BYTE ? 8 : 0;

	return header->e_flags >> shift & 0xFF;
}

static bool is_kernel(const Elf64_Sym *symbol)
{
	return symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
	       (symbol->st_other & STO_CUDA_ENTRY);
}

static void note_symbol(struct image *image, const struct cubin *cubin, const Elf64_Sym *symbol,
			const char *name)
{
	int type = ELF64_ST_TYPE(symbol->st_info);

	if (symbol->st_shndx == SHN_UNDEF)
		return;
	if (is_kernel(symbol)) {
		names_add(&image->kernels, span_of_text(name));
	} else if (type == STT_OBJECT && name[0] != '$' && name[0] != '.' &&
		   symbol->st_shndx < cubin->section_count) {
		const char *home = (const char *)cubin->section_names.data +
				   section_at(cubin, symbol->st_shndx).sh_name;
		if (text_starts_with(home, ".nv.global") || strcmp(home, ".nv.constant3") == 0)
			names_add(&image->globals, span_of_text(name));
	}
}

static int read_symbols(struct image *image, const struct cubin *cubin, const Elf64_Shdr *section)
{
	struct span table = contents_of(cubin, section),
		    names = strings_at(cubin, section->sh_link);
	uint64_t name_bytes = 0;
	Elf64_Sym symbol;

	for (size_t i = 0; i < table.len / sizeof(symbol); i++) {
		memcpy(&symbol, table.data + i * sizeof(symbol), sizeof(symbol));
		if (symbol.st_name >= names.len ||
		    (symbol.st_shndx >= cubin->section_count && symbol.st_shndx < SHN_LORESERVE))
			return damaged(cubin, "symbol", i);

		/* Names that all overlap would take time and memory as the square of the size. */
		const char *name = (const char *)names.data + symbol.st_name;
		name_bytes += strlen(name);
		if (name_bytes > 8 * (uint64_t)cubin->bytes.len)
			return damaged(cubin, "symbol", i);
		note_symbol(image, cubin, &symbol, name);
	}
	return 0;
}

static bool holds_entries(const Elf64_Shdr *section, size_t size)
{
	return section->sh_entsize == size && section->sh_size % size == 0;
}

static bool relocations_hold(const struct cubin *cubin, const Elf64_Shdr *section, size_t size)
{
	struct span table = contents_of(cubin, section);
	Elf64_Rel relocation; /* also how an Elf64_Rela begins */

	if (!holds_entries(section, size) || section->sh_info >= cubin->section_count)
		return false;
	Elf64_Shdr symbols = section_at(cubin, section->sh_link);
	Elf64_Shdr target = section_at(cubin, section->sh_info);
	for (size_t at = 0; at < table.len; at += size) {
		memcpy(&relocation, table.data + at, sizeof(relocation));
		if (ELF64_R_SYM(relocation.r_info) >= symbols.sh_size / sizeof(Elf64_Sym) ||
		    relocation.r_offset >= target.sh_size)
			return false;
	}
	return true;
}

/* An attribute is a format, a kind, and 16 bits: a value, or the size of the value that follows. */
static size_t attribute_size(const uint8_t *attribute)
{
	return 4 + (attribute[0] == INFO_FORMAT_SIZED ? attribute[2] | attribute[3] << 8 : 0);
}

static bool attributes_hold(struct span info)
{
	size_t at = 0;

	while (span_holds(info, at, 4))
		at += attribute_size(info.data + at);
	return at == info.len;
}

static bool section_holds(const struct cubin *cubin, const Elf64_Shdr *section)
{
	switch (section->sh_type) {
	case SHT_SYMTAB:
		return holds_entries(section, sizeof(Elf64_Sym));
	case SHT_REL:
		return relocations_hold(cubin, section, sizeof(Elf64_Rel));
	case SHT_RELA:
		return relocations_hold(cubin, section, sizeof(Elf64_Rela));
	case SHT_CUDA_INFO:
		return attributes_hold(contents_of(cubin, section));
	default:
		return true;
	}
}

static int read_cubin(struct image *image, struct cubin *cubin)
{
	uint64_t table_bytes = 0;

	if (check_header(cubin) < 0 || check_extents(cubin) < 0)
		return -EBADMSG;
	uint16_t names = cubin->header.e_shstrndx;
	cubin->section_names =
		strings_at(cubin, names == SHN_XINDEX ? section_at(cubin, 0).sh_link : names);

	for (uint64_t i = 0; i < cubin->section_count; i++) {
		Elf64_Shdr section = section_at(cubin, i);
		uint32_t type = section.sh_type;
		/* Tables do not overlap, which also bounds the time that reading them takes. */
		if (type == SHT_REL || type == SHT_RELA || type == SHT_CUDA_INFO)
			table_bytes += section.sh_size;
		if (table_bytes > cubin->bytes.len || section.sh_name >= cubin->section_names.len ||
		    section.sh_link >= cubin->section_count || !section_holds(cubin, &section))
			return damaged(cubin, "section", i);
		if (type == SHT_SYMTAB)
			cubin->symbols = section;
	}
	if (cubin->symbols.sh_type != SHT_SYMTAB)
		return why_set(cubin->why, -EBADMSG, "is damaged: it has no table of symbols");
	if (!image->archs.len) /* A fatbin has listed its member's arch already. */
		buf_printf(&image->archs, "sm_%u", arch_of(&cubin->header));
	image->relocatable |= cubin->header.e_type == ET_REL;
	return read_symbols(image, cubin, &cubin->symbols);
}

int image_read_cubin(struct image *image, struct span bytes, struct why *why)
{
	return read_cubin(image, &(struct cubin){ .bytes = bytes, .why = why });
}

/* The attributes of .nv.info that matter here are each a symbol's index and a value. */
static void note_attributes(struct span info, struct kernel_usage *by_symbol, size_t count)
{
	uint32_t pair[2];

	for (size_t at = 0; at < info.len; at += attribute_size(info.data + at)) {
		const uint8_t *attribute = info.data + at;
		if (attribute_size(attribute) != 4 + sizeof(pair))
			continue;
		memcpy(pair, attribute + 4, sizeof(pair));
		if (pair[0] < count && attribute[1] == INFO_REGISTERS)
			by_symbol[pair[0]].registers = pair[1];
		if (pair[0] < count && attribute[1] == INFO_FRAME_SIZE)
			by_symbol[pair[0]].stack_bytes = pair[1];
	}
}

static void collect_usage(const struct cubin *cubin, struct arena *arena, struct buf *out)
{
	struct span table = contents_of(cubin, &cubin->symbols);
	struct span names = strings_at(cubin, cubin->symbols.sh_link);
	size_t count = table.len / sizeof(Elf64_Sym);
	struct kernel_usage *by_symbol = arena_array(arena, count + 1, sizeof(*by_symbol));
	uint64_t *shared_by_code = arena_array(arena, cubin->section_count, sizeof(uint64_t));
	uint64_t reserved = 0;
	Elf64_Sym symbol;

	for (uint64_t i = 0; !arena->failed && i < cubin->section_count; i++) {
		Elf64_Shdr section = section_at(cubin, i);
		const char *name = (const char *)cubin->section_names.data + section.sh_name;
		if (section.sh_type == SHT_CUDA_INFO && strcmp(name, ".nv.info") == 0)
			note_attributes(contents_of(cubin, &section), by_symbol, count);
		else if (text_starts_with(name, ".nv.shared.") &&
			 section.sh_info < cubin->section_count)
			shared_by_code[section.sh_info] = section.sh_size;
	}
	if (cubin->header.e_type == ET_EXEC && arch_of(&cubin->header) >= 90)
		reserved = RESERVED_SHARED_BYTES;
	for (size_t i = 0; !arena->failed && i < count; i++) {
		memcpy(&symbol, table.data + i * sizeof(symbol), sizeof(symbol));
		const char *name = (const char *)names.data + symbol.st_name;
		if (!is_kernel(&symbol) || !*name)
			continue;
		uint64_t shared = symbol.st_shndx < cubin->section_count
					  ? shared_by_code[symbol.st_shndx]
					  : 0;
		by_symbol[i].shared_bytes = shared < reserved ? shared : shared - reserved;
		by_symbol[i].symbol = name;
		buf_append(out, &by_symbol[i], sizeof(*by_symbol));
	}
}

int image_cubin_usage(struct span bytes, struct buf *out, struct why *why)
{
	struct cubin cubin = { .bytes = bytes, .why = why };
	SCOPED(image) image = { 0 };
	SCOPED(arena) arena = { 0 };
	int r = read_cubin(&image, &cubin);

	if (r == 0)
		collect_usage(&cubin, &arena, out);
	if (arena.failed || out->failed)
		r = why_set(why, -ENOMEM, "does not fit in memory");
	return r;
}
