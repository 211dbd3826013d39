#include "client/program/symbols.h"

#include "client/util/crypto.h"

#include <elf.h>
#include <string.h>
#include <sys/param.h>

/* Empty if the file is too short. */
static struct span part_of(struct span file, uint64_t offset, uint64_t len)
{
	return offset <= file.len && len <= file.len - offset ? span_of(file.data + offset, len)
							      : span_of("", 0);
}

/* Leaves zeros if the file is too short. */
static void copy_part(void *out, struct span file, uint64_t offset, size_t len)
{
	struct span part = part_of(file, offset, len);

	memset(out, 0, len);
	memcpy(out, part.data, part.len);
}

static Elf64_Ehdr header_of(struct span file)
{
	Elf64_Ehdr header;

	copy_part(&header, file, 0, sizeof(header));
	if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
		return (Elf64_Ehdr){ 0 };
	return header;
}

static Elf64_Shdr section_of(struct span file, uint64_t index)
{
	uint64_t table = header_of(file).e_shoff;
	Elf64_Shdr section = { 0 };

	if (table)
		copy_part(&section, file, table + index * sizeof(section), sizeof(section));
	return section;
}

static struct span contents_of(struct span file, uint64_t index)
{
	Elf64_Shdr section = section_of(file, index);

	return part_of(file, section.sh_offset, section.sh_size);
}

static uint64_t count_sections(struct span file)
{
	uint16_t count = header_of(file).e_shnum;

	return count ? count : MIN(section_of(file, 0).sh_size, file.len / sizeof(Elf64_Shdr));
}

bool elf_is_cubin(struct span file)
{
	return header_of(file).e_machine == EM_CUDA;
}

bool elf_is_shared_library(struct span file)
{
	return header_of(file).e_type == ET_DYN;
}

/* With very many sections, the first one's header has the numbers that do not fit. */
struct span elf_section_names(struct span file)
{
	uint16_t index = header_of(file).e_shstrndx;

	return contents_of(file, index == SHN_XINDEX ? section_of(file, 0).sh_link : index);
}

/* Units may share a constant, as libcu++'s std::ignore, to no effect. */
static bool is_shared_constant(struct span file, const Elf64_Sym *symbol)
{
	return ELF64_ST_BIND(symbol->st_info) != STB_GLOBAL &&
	       ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT && symbol->st_shndx < SHN_LORESERVE &&
	       !(section_of(file, symbol->st_shndx).sh_flags & SHF_WRITE) && symbol->st_size <= 1;
}

static bool table_has_private_symbol(struct span file, struct span table, struct span names)
{
	Elf64_Sym symbol;

	for (size_t at = 0; at + sizeof(symbol) <= table.len; at += sizeof(symbol)) {
		copy_part(&symbol, table, at, sizeof(symbol));
		if (ELF64_ST_BIND(symbol.st_info) == STB_LOCAL || symbol.st_name >= names.len)
			continue;
		const char *start = (const char *)names.data + symbol.st_name;
		struct span name = span_of(start, strnlen(start, names.len - symbol.st_name));
		if ((span_has(name, "_GLOBAL__N__") || span_has(name, "_INTERNAL_")) &&
		    !is_shared_constant(file, &symbol))
			return true;
	}
	return false;
}

bool elf_exports_private_symbol(struct span file)
{
	for (uint64_t i = 0; !elf_is_cubin(file) && i < count_sections(file); i++) {
		Elf64_Shdr section = section_of(file, i);
		if ((section.sh_type == SHT_SYMTAB || section.sh_type == SHT_DYNSYM) &&
		    table_has_private_symbol(file, contents_of(file, i),
					     contents_of(file, section.sh_link)))
			return true;
	}
	return false;
}

/* The first of that type; or one whose type is SHT_NULL. */
static Elf64_Shdr find_section(struct span file, uint32_t type)
{
	for (uint64_t i = 0; i < count_sections(file); i++)
		if (section_of(file, i).sh_type == type)
			return section_of(file, i);
	return (Elf64_Shdr){ 0 };
}

static void put_digest(struct buf *out, struct span part)
{
	uint8_t digest[DIGEST_SIZE];

	sha256_of(digest, part);
	buf_append(out, digest, sizeof(digest));
}

bool elf_has_interface(struct span file)
{
	return elf_is_shared_library(file) && find_section(file, SHT_DYNSYM).sh_type;
}

void elf_put_interface(struct span file, struct buf *out)
{
	Elf64_Ehdr header = header_of(file);
	uint32_t static_names = find_section(file, SHT_SYMTAB).sh_link;

	buf_append(out, &file.len, sizeof(file.len));
	buf_append(out, &header, sizeof(header));
	put_digest(out, part_of(file, header.e_phoff, header.e_phnum * sizeof(Elf64_Phdr)));
	put_digest(out, elf_section_names(file));
	for (uint64_t i = 0; i < count_sections(file); i++) {
		Elf64_Shdr section = section_of(file, i);
		uint32_t type = section.sh_type;
		bool is_left_out =
			section.sh_flags & SHF_ALLOC
				? type == SHT_PROGBITS || type == SHT_RELA || type == SHT_NOBITS
				: type == SHT_SYMTAB || i == static_names;
		buf_append(out, &section, sizeof(section));
		if (!is_left_out)
			put_digest(out, contents_of(file, i));
	}
}
