#include "daemon/worker/prefault.h"

#include "proto/util/bytes.h"
#include "proto/util/io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#define MADV_POPULATE_WRITE 23
#endif

#define MAPS_MAX (1 << 20)
/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

struct page_run {
	uintptr_t start;
	uintptr_t end;
	int advice;
};

static struct buf runs;

static void add_page(uintptr_t start, uintptr_t end, int advice)
{
	struct page_run *last = runs.len ? (struct page_run *)(runs.data + runs.len) - 1 : NULL;

	if (last && last->end == start && last->advice == advice)
		last->end = end;
	else
		buf_append(&runs, &(struct page_run){ start, end, advice },
			   sizeof(struct page_run));
}

/* `line` is from /proc/self/maps: "START-END rwxp ...". */
static void note_mapping(char *line, int pagemap)
{
	uintptr_t start = strtoul(line, &line, 16), end = strtoul(line + 1, &line, 16);
	size_t page = (size_t)getpagesize(), count = (end - start) / page;
	bool readable = line[1] == 'r', writable = line[2] == 'w';
	SCOPED(buf) entries = { 0 };
	uint64_t entry;

	if (readable)
		io_read_at(pagemap, start / page * sizeof(entry), count * sizeof(entry), &entries);
	for (size_t i = 0; i < entries.len / sizeof(entry); i++, start += page) {
		memcpy(&entry, entries.data + i * sizeof(entry), sizeof(entry));
		if (entry & PAGE_PRESENT)
			add_page(start, start + page,
				 writable && !(entry & PAGE_OF_FILE) ? MADV_POPULATE_WRITE
								     : MADV_POPULATE_READ);
	}
}

void prefault_note(void)
{
	SCOPED_FD pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	SCOPED(buf) maps = { 0 };

	if (pagemap < 0 || buf_read_file(&maps, "/proc/self/maps", MAPS_MAX) < 0)
		return;
	for (char *rest = buf_text(&maps), *line; (line = strsep(&rest, "\n")) && *line;)
		note_mapping(line, pagemap);
}

void prefault_pages(void)
{
	const struct page_run *all = (const struct page_run *)runs.data;

	for (size_t i = 0; i < runs.len / sizeof(*all); i++)
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		madvise((void *)all[i].start, all[i].end - all[i].start, all[i].advice);
}
