#include "compiler/identify.h"

#include "compiler/compiler.h"
#include "proto/util/io.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define SEGMENTS_MAX 64
#define HASHED_SEGMENT_MAX (256 << 20)

__extension__ typedef unsigned __int128 hash128;

struct span build_id_in_notes(struct span notes, size_t align)
{
	size_t mask = align == 8 ? 7 : 3;
	Elf64_Nhdr note;

	for (size_t at = 0; at <= notes.len && notes.len - at >= sizeof(note);) {
		memcpy(&note, notes.data + at, sizeof(note));
		size_t name = at + sizeof(note);
		size_t id = (name + note.n_namesz + mask) & ~mask;
		if (id > notes.len || note.n_descsz > notes.len - id)
			break;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(notes.data + name, "GNU", 4) == 0 && note.n_descsz <= BUILD_ID_MAX)
			return span_of(notes.data + id, note.n_descsz);
		at = (id + note.n_descsz + mask) & ~mask;
	}
	return span_of(NULL, 0);
}

static ssize_t read_at(int fd, void *out, size_t len, uint64_t offset)
{
	return offset > INT64_MAX / 2 ? -1 : pread(fd, out, len, (off_t)offset);
}

/* Looks among the notes in that part of the file. */
static bool id_in_part(int fd, uint64_t offset, uint64_t size, size_t align, struct build_id *out)
{
	uint8_t notes[4096];
	ssize_t len = read_at(fd, notes, size < sizeof(notes) ? size : sizeof(notes), offset);
	struct span id = build_id_in_notes(span_of(notes, len < 0 ? 0 : (size_t)len), align);

	if (!id.len)
		return false;
	*out = (struct build_id){ .offset = offset + (size_t)(id.data - notes), .len = id.len };
	memcpy(out->bytes, id.data, id.len);
	return true;
}

static bool read_headers(int fd, Elf64_Ehdr *file, Elf64_Phdr segments[SEGMENTS_MAX])
{
	if (read_at(fd, file, sizeof(*file), 0) != sizeof(*file) ||
	    memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 || file->e_ident[EI_CLASS] != ELFCLASS64 ||
	    file->e_phentsize != sizeof(segments[0]) || file->e_phnum > SEGMENTS_MAX)
		return false;
	size_t len = file->e_phnum * sizeof(segments[0]);
	return read_at(fd, segments, len, file->e_phoff) == (ssize_t)len;
}

int build_id_read(int fd, struct build_id *id)
{
	Elf64_Ehdr file;
	Elf64_Phdr segments[SEGMENTS_MAX];
	Elf64_Shdr sections[128];

	if (!read_headers(fd, &file, segments))
		return -ENOEXEC;
	for (const Elf64_Phdr *each = segments; each < segments + file.e_phnum; each++)
		if (each->p_type == PT_NOTE &&
		    id_in_part(fd, each->p_offset, each->p_filesz, each->p_align, id))
			return 0;

	/* In NVIDIA's wheels up to 12.8 the note was moved, and PT_NOTE was left behind. */
	size_t len = MIN(file.e_shnum, COUNT_OF(sections)) * sizeof(sections[0]);
	if (read_at(fd, sections, len, file.e_shoff) != (ssize_t)len)
		return -ENODATA;
	for (const Elf64_Shdr *each = sections; each < sections + len / sizeof(*each); each++)
		if (each->sh_type == SHT_NOTE &&
		    id_in_part(fd, each->sh_offset, each->sh_size, each->sh_addralign, id))
			return 0;
	return -ENODATA;
}

int build_id_of_library(const char *path, struct build_id *id, struct why *why)
{
	SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	if (fd < 0)
		return why_set(why, -errno, "cannot read %s: %s", path, strerror(errno));
	if (build_id_read(fd, id) == -ENOEXEC)
		return why_set(why, -ENOEXEC, "%s is not a shared library", path);
	return 0;
}

/* Each step can be undone, so no change to one word is lost. Like a build-id, it can be forged. */
static hash128 hash_more(hash128 state, struct span bytes)
{
	const hash128 odd = (hash128)0x9e3779b97f4a7c15 << 64 | 0xf39cc0605cedc835;

	state += bytes.len;
	for (size_t at = 0; at < bytes.len; at += sizeof(uint64_t)) {
		uint64_t word = 0;
		if (bytes.len - at >= sizeof(word))
			memcpy(&word, bytes.data + at, sizeof(word));
		else
			memcpy(&word, bytes.data + at, bytes.len - at);
		state = (state ^ word) * odd;
		state ^= state >> 64;
	}
	return state;
}

/* Read-only segments have a hash of their own, as they are the same in memory. */
static void id_from_contents(int fd, struct build_id *id)
{
	Elf64_Ehdr file;
	Elf64_Phdr segments[SEGMENTS_MAX];
	SCOPED(buf) contents = { 0 };
	hash128 hashes[2] = { 0 };
	uint64_t read_only_size = 0;

	if (!read_headers(fd, &file, segments))
		return;
	for (const Elf64_Phdr *each = segments; each < segments + file.e_phnum; each++) {
		size_t len = each->p_filesz;
		bool writable = each->p_flags & PF_W;
		if (each->p_type != PT_LOAD)
			continue;
		uint8_t *room = len <= HASHED_SEGMENT_MAX ? buf_reserve(&contents, len) : NULL;
		if (!room || read_at(fd, room, len, each->p_offset) != (ssize_t)len)
			return;
		hashes[writable] = hash_more(hashes[writable], span_of(room, len));
		read_only_size += writable ? 0 : len;
	}
	if (!read_only_size)
		return;
	*id = (struct build_id){ .len = sizeof(hashes), .hashed_size = read_only_size };
	memcpy(id->bytes, hashes, sizeof(hashes));
}

int build_id_of_companion(const char *path, struct build_id *id, struct why *why)
{
	int r = build_id_of_library(path, id, why);

	if (r == 0 && !id->len) {
		SCOPED_FD fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
		id_from_contents(fd, id);
	}
	return r;
}

void version_in_name(const char *name, int *major, int *minor)
{
	const char *suffix = strstr(name, ".so.");
	char *rest;

	*major = *minor = -1;
	if (!suffix)
		return;
	*major = (int)strtol(suffix + 4, &rest, 10);
	if (*rest == '.')
		*minor = (int)strtol(rest + 1, NULL, 10);
}

static char *put_id(char *end, const struct build_id *id)
{
	*end++ = ':';
	hex_encode(end, id->bytes, id->len);
	return end + 2 * id->len;
}

int compiler_identify(struct compiler_build *build, const struct compiler *compiler,
		      const char *library, struct why *why)
{
	*build = (struct compiler_build){ .compiler = compiler };
	if (!realpath(library, build->library))
		return why_set(why, -errno, "cannot find %s: %s", library, strerror(errno));
	version_in_name(basename(build->library), &build->major, &build->minor);

	int r = build_id_of_library(build->library, &build->library_id, why);
	if (r == 0 && compiler->identify)
		r = compiler->identify(build, why);
	build->major = MAX(build->major, 0);
	build->minor = compiler->identify ? MAX(build->minor, 0) : 0;
	if (!build->library_id.len)
		build->unidentified = "has no GNU build-id";
	if (r != 0 || build->unidentified)
		return r;

	char *end = stpcpy(build->id, compiler->name);
	if (compiler->key_version)
		end += sprintf(end, ".%u", compiler->key_version);
	end = put_id(end, &build->library_id);
	if (build->companion[0])
		put_id(end, &build->companion_id);
	return 0;
}

/* In another object, that place may be one that a sanitizer guards. */
__attribute__((no_sanitize("address", "thread"))) static bool holds_id(const volatile uint8_t *at,
								       const struct build_id *id)
{
	size_t same = 0;

	while (same < id->len && at[same] == id->bytes[same])
		same++;
	return same == id->len;
}

static bool is_read_only(const ElfW(Phdr) * segment)
{
	return segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
}

static bool maps_contents(const struct dl_phdr_info *object, const struct build_id *id)
{
	const ElfW(Phdr) *segments = object->dlpi_phdr, *end = segments + object->dlpi_phnum;
	uint64_t size = 0;
	hash128 hash = 0;

	for (const ElfW(Phdr) *each = segments; each < end; each++)
		size += is_read_only(each) ? each->p_filesz : 0;
	if (size != id->hashed_size)
		return false;
	for (const ElfW(Phdr) *each = segments; each < end; each++) {
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses so. */
		const void *start = (const void *)(object->dlpi_addr + each->p_vaddr);
		if (is_read_only(each))
			hash = hash_more(hash, span_of(start, each->p_filesz));
	}
	return memcmp(&hash, id->bytes, sizeof(hash)) == 0;
}

/* Whether the object has the id at the place where the file had it. */
static int maps_id(struct dl_phdr_info *object, size_t size, void *wanted)
{
	const struct build_id *id = wanted;

	(void)size;
	if (id->hashed_size)
		return maps_contents(object, id);
	for (const ElfW(Phdr) *each = object->dlpi_phdr;
	     each < object->dlpi_phdr + object->dlpi_phnum; each++) {
		if (each->p_type != PT_LOAD || !(each->p_flags & PF_R) ||
		    id->offset < each->p_offset ||
		    id->offset + id->len > each->p_offset + each->p_filesz)
			continue;
		/* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses so. */
		const uint8_t *start = (const uint8_t *)(object->dlpi_addr + each->p_vaddr);
		return holds_id(start + (id->offset - each->p_offset), id);
	}
	return 0;
}

bool compiler_is_mapped(const struct compiler_build *build, bool with_companion)
{
	return !build->unidentified && dl_iterate_phdr(maps_id, (void *)&build->library_id) &&
	       (!with_companion || !build->companion_id.len ||
		dl_iterate_phdr(maps_id, (void *)&build->companion_id));
}
