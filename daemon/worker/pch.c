#undef _FORTIFY_SOURCE

#include "daemon/worker/pch.h"

#include "compiler/release.h"
#include "proto/worker.h"
#include "daemon/worker/guards.h"
#include "proto/util/io.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define IMAGE_PATH "/cubind/prefix.pch"
/* NVRTC maps its heap from a file of zeros that it makes there. Plain memory does as well. */
#define SCRATCH_PATH "/tmp/edg"
#define SCRATCH_FD INT_MAX
/* The heap lies this far below the libraries, out of the way of other mappings. */
#define HEAP_DISTANCE ((uintptr_t)64 << 30)
#define HEAP_ALIGN ((uintptr_t)2 << 20)

/* One compile that writes or reads an image. */
struct pass {
	FILE *scratch;
	FILE *stream;
	int fd; /* -1 if what is written is only looked at */
	const uint8_t *bytes; /* of an image that is read */
	size_t size;
	size_t position;
	size_t mentions; /* of the program's name, in what was written */
	bool mapped;
	bool closed;
};

static struct {
	enum {
		PCH_NONE,
		PCH_MAKING,
		PCH_USING
	} mode;
	size_t heap_size;
	size_t usual_mentions;
	bool hoisted;
	struct pass pass;
} pch;

static _Noreturn void give_up(const char *why)
{
	job_abort(FAILURE_UNCACHEABLE, why);
}

static ssize_t write_image(void *cookie, const char *data, size_t len)
{
	struct pass *pass = cookie;
	size_t name_len = strlen(PREFIX_PROGRAM);

	for (const char *at = data;
	     (at = memmem(at, len - (size_t)(at - data), PREFIX_PROGRAM, name_len)); at += name_len)
		pass->mentions++;
	if (pass->fd >= 0 && (lseek(pass->fd, (off_t)pass->position, SEEK_SET) < 0 ||
			      io_write(pass->fd, span_of(data, len)) < 0))
		give_up("there is no room for them");
	pass->position += len;
	if (pass->position > pass->size)
		pass->size = pass->position;
	return (ssize_t)len;
}

/* Jobs share the descriptor's offset, so it is read through a mapping. */
static ssize_t read_image(void *cookie, char *out, size_t len)
{
	struct pass *pass = cookie;

	if (pass->position >= pass->size)
		return 0;
	if (len > pass->size - pass->position)
		len = pass->size - pass->position;
	memcpy(out, pass->bytes + pass->position, len);
	pass->position += len;
	return (ssize_t)len;
}

static int seek_image(void *cookie, off64_t *offset, int whence)
{
	struct pass *pass = cookie;

	*offset += (off64_t)(whence == SEEK_CUR	  ? pass->position
			     : whence == SEEK_END ? pass->size
						  : 0);
	pass->position = (size_t)*offset;
	return 0;
}

static int close_image(void *cookie)
{
	struct pass *pass = cookie;

	if (pch.mode == PCH_USING && !pass->mapped)
		give_up("NVRTC would not use them");
	pass->stream = NULL;
	pass->closed = true;
	return 0;
}

bool pch_owns(const char *path)
{
	/* While it writes the image, NVRTC 13.5 notes each header's date, by any name. */
	if (pch.mode == PCH_MAKING && pch.pass.stream)
		return true;
	return pch.mode != PCH_NONE &&
	       (pch.pass.scratch ? !pch.pass.closed && strcmp(path, IMAGE_PATH) == 0
				 : text_starts_with(path, SCRATCH_PATH));
}

int pch_stat(const char *path, struct stat *st)
{
	if (pch.mode == PCH_MAKING ? !pch.pass.stream : strcmp(path, IMAGE_PATH) != 0) {
		errno = ENOENT;
		return -1;
	}
	*st = (struct stat){ .st_mode = S_IFREG | 0644, .st_size = (off_t)pch.pass.size };
	return 0;
}

static FILE *open_scratch(void)
{
	static const cookie_io_functions_t calls = { .write = write_image, .seek = seek_image };
	static struct pass zeros = { .fd = -1 };

	return pch.pass.scratch = fopencookie(&zeros, "w", calls);
}

FILE *pch_open(const char *path)
{
	static const cookie_io_functions_t calls = { read_image, write_image, seek_image,
						     close_image };
	struct pass *pass = &pch.pass;

	if (pass->stream)
		give_up("the compiler wanted a file while it saved them");
	if (strcmp(path, IMAGE_PATH) != 0)
		return open_scratch();
	pass->stream = fopencookie(pass, pch.mode == PCH_USING ? "r" : "w", calls);
	/* Each block of memory is then written whole, and no mention of the name is cut in two. */
	if (pch.mode == PCH_MAKING)
		setvbuf(pass->stream, NULL, _IONBF, 0);
	return pass->stream;
}

void pch_place(void **at, size_t len, int *flags, int *fd)
{
	if (pch.mode == PCH_NONE)
		return;
	if (*fd == SCRATCH_FD) {
		*fd = -1;
		*flags |= MAP_ANONYMOUS;
	} else if (*fd >= 0) {
		pch.pass.mapped = true;
	} else if (!*at && len == pch.heap_size) {
		*at = (char *)stdin - HEAP_DISTANCE - (uintptr_t)stdin % HEAP_ALIGN;
	}
}

static int descriptor_of(FILE *stream)
{
	if (stream == pch.pass.scratch)
		return SCRATCH_FD;
	return stream == pch.pass.stream ? pch.pass.fd : fileno_unlocked(stream);
}

static int remove_path(const char *path)
{
	if (pch.mode == PCH_NONE || !text_starts_with(path, SCRATCH_PATH))
		give_up("the compiler wanted to remove a file");
	return 0;
}

static int make_temporary(const char *pattern)
{
	if (!pch_owns(pattern))
		give_up("the compiler wanted to write a file");
	return SCRATCH_FD;
}

FILE *libc_fdopen(int fd, const char *mode) __asm__("_IO_fdopen");

static FILE *stream_of(int fd, const char *mode)
{
	return fd == SCRATCH_FD ? open_scratch() : libc_fdopen(fd, mode);
}

HOOK(mkstemp, make_temporary);
HOOK(fdopen, stream_of);
HOOK(fileno, descriptor_of);
HOOK(unlink, remove_path);

/* Instantiating templates early would change their order, and so the cubin. */
static void add_options(struct request *request)
{
	const char *added[] = { pch.mode == PCH_USING ? "--use-pch=" IMAGE_PATH
						      : "--create-pch=" IMAGE_PATH,
				"--pch-messages=false", "--instantiate-templates-in-pch=false" };
	static struct buf options;

	options.len = 0;
	buf_append(&options, added, sizeof(added));
	buf_append(&options, request->options, request->option_count * sizeof(char *));
	request->options = (const char *const *)options.data;
	request->option_count += COUNT_OF(added);
}

/*
 * An image always holds the name of the program that it was made from, in places that NVRTC puts
 * right. If it does so more often than that of an empty prefix, a header has used __BASE_FILE__.
 */
static void count_usual_mentions(const struct loaded_compiler *compiler, const char *name)
{
	struct request empty = { .kind = REQUEST_COMPILE, .name = name, .source = "#define A\n" };
	struct buf ignored = { 0 };

	pch.pass = (struct pass){ .fd = -1 };
	add_options(&empty);
	compiler_run(compiler, &empty, &ignored);
	pch.usual_mentions = pch.pass.mentions;
	buf_deinit(&ignored);
}

void pch_begin(const struct loaded_compiler *compiler, struct request *request, struct span order,
	       int image)
{
	size_t size = fields_number(order, JOB_TAG_IMAGE_SIZE, 0);
	const uint8_t *bytes = NULL;

	pch.heap_size = fields_number(order, JOB_TAG_HEAP_SIZE, 0);
	if (!pch.heap_size)
		return;
	pch.hoisted = fields_number(order, JOB_TAG_HOISTED, 0);
	if (!release_has_sound_pch(RELEASE(compiler->major, compiler->minor)))
		give_up("this release of NVRTC is not known to get them right");
	if (size && image >= 0)
		bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, image, 0);
	pch.mode = size ? PCH_USING : PCH_MAKING;
	if (image < 0 || bytes == MAP_FAILED ||
	    !compiler->compiler->set_pch_heap_size(compiler, pch.heap_size))
		give_up("this NVRTC cannot have them");
	if (pch.mode == PCH_MAKING)
		count_usual_mentions(compiler, request->name);
	pch.pass = (struct pass){ .fd = image, .bytes = bytes, .size = size };
	add_options(request);
}

void pch_end(const struct result *result, struct buf *reply)
{
	const char *log = (const char *)result->parts[PART_LOG].data;

	if (pch.mode == PCH_NONE)
		return;
	/* Running out of heap, say, would look like an error in the source. */
	if (result->status != 0 || !pch.pass.closed || strstr(log, "PCH") ||
	    strstr(log, "precompiled"))
		give_up("NVRTC did not succeed with them");
	if (pch.mode == PCH_USING && strstr(log, PREFIX_PROGRAM))
		give_up("the log names the program that they were made from");
	if (pch.hoisted && *log)
		give_up("the log might give a typedef's line");
	if (pch.pass.mentions > pch.usual_mentions)
		give_up("they depend on the program's name");
	field_put_number(reply, JOB_TAG_IMAGE_SIZE, pch.pass.size);
}
