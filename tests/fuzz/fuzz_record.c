/* The record reader, and all that prewarm does with a record short of asking the daemon. */
#include "client/program/questions.h"
#include "client/record/view.h"
#include "client/record/retarget_command.h"
#include "client/util/crypto.h"
#include "tests/fuzz/fuzz.h"

static void replay(const struct record_files *files, const struct record_call *call)
{
	static const struct toolkit toolkit = { .include_options = { "-I/nowhere" },
						.include_count = 1 };
	struct compiler_build build = { .id = "nvrtc:0:0" };
	struct request request = call->request, canonical;
	struct arena arena = { 0 };
	struct record_view view;
	struct paths paths, no_roots = { .arena = &arena };
	struct buf contents = { 0 };
	struct stamp stamp;
	struct arch arch;

	retarget_arch(&request, (struct arch){ .number = 100 }, &arena);
	assert(!retarget_current_arch(&request, &arch) || arch.number == 100);
	retarget_toolkit(&request, call, &toolkit, &arena);
	assert(paths_virtualize(&paths, &canonical, &request, &build, PATHS_VIRTUAL, &arena) == 0);
	for (size_t i = 0; i < call->feed_count; i++) {
		struct request_item item = call->request.items[call->feeds[i].item];
		assert(&files->record->calls[call->feeds[i].call] < call);
		retarget_input(&item, span_of_text("output"), call->feeds[i].part, &arena);
		assert(item.data.data[item.data.len] == 0);
	}

	/* Only what the record answers by itself: the fuzzer's paths must not reach the disk. */
	record_view_init(&view, files, call, NULL, &no_roots);
	for (size_t i = 0; i < call->files.count; i++) {
		const struct trace_step *step = &call->files.steps[i];
		bool first = true;
		for (size_t j = 0; j < i; j++)
			first &= strcmp(call->files.steps[j].path, step->path) != 0;
		const struct span *blob =
			step->digest ? record_blob(files->record, step->digest) : NULL;
		if (!first || step->kind == PATH_UNREAD || (step->digest && !blob))
			continue;
		contents.len = 0;
		view.view.read(&view.view, step->path, &stamp, &contents);
		assert(stamp.kind == step->kind || view.view.trouble == -ENAMETOOLONG);
		assert(stamp.kind != PATH_FILE ||
		       (span_equal(buf_span(&contents), *blob) && stamp.flags & STAMP_UNSETTLED));
	}
	arena_deinit(&view.arena);
	buf_deinit(&contents);
	arena_deinit(&arena);
}

static void replay_command(const struct record_command *recorded)
{
	static const struct toolkit toolkit = { .builds = { { .library = "/nowhere/a/b/c/d" } } };
	struct record_command command = *recorded;
	struct arena arena = { 0 };
	struct arch arch;

	bool follows = retarget_command_current_arch(&command, &arch);
	assert(!retarget_command_find_arch(&command, &arena) || follows);
	retarget_command_arch(&command, (struct arch){ .number = 100 }, &arena);
	assert(!follows || (retarget_command_current_arch(&command, &arch) && arch.number == 100));
	assert(!retarget_command_toolkit(&command, &toolkit, &arena));
	assert(command_options(&command).option_count == command_options(recorded).option_count);
	assert(command.cwd[0] == '/' && compiler_run_as(basename(command.program)));
	for (size_t i = 0; i < command.file_count; i++) {
		const struct command_file *file = &command.files[i];
		assert(file->path[0] == '/' && (!S_ISLNK(file->mode) || file->target[0]));
		assert(!file->contents || file->contents->data[file->contents->len] == 0);
	}
	for (size_t i = 0; i < command.condition_count; i++)
		assert(question_is_of_process(command.conditions[i].question));
	arena_deinit(&arena);
}

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	struct why why;

	(void)argc, (void)argv;
	return crypto_load(&why);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	uint8_t *bytes = malloc(size + 1);
	struct record record = { 0 };
	struct record_files files;
	struct why why;

	/* Whoever writes a record can write its checksum too. */
	memcpy(bytes, data, size);
	if (size >= DIGEST_SIZE)
		sha256_of(bytes + size - DIGEST_SIZE, span_of(bytes, size - DIGEST_SIZE));
	int r = record_parse(&record, span_of(bytes, size), &why);
	assert(r == 0 || r == -EBADMSG || r == -EPROTONOSUPPORT);
	if (r == 0) {
		assert(record_files_init(&files, &record) == 0);
		for (size_t i = 0; i < record.call_count; i++)
			replay(&files, &record.calls[i]);
		for (size_t i = 0; i < record.entry_count; i++)
			if (record.entries[i].command)
				replay_command(record.entries[i].command);
		arena_deinit(&files.arena);
	}
	record_deinit(&record);
	free(bytes);
	return 0;
}
