/* cubinctl compile and cubinctl link. */
#include "client/cli/cmd/commands.h"
#include "client/cli/cmd/compile_args.h"
#include "cubind.h"
#include "client/cli/util/atomic_file.h"

#include <string.h>
#include <unistd.h>

static const char *input_path(const char *file)
{
	return strcmp(file, "-") == 0 ? "/dev/stdin" : file;
}

/* A compile in this process cannot tell which headers it read, so they go by their names too. */
static int check_spares_inputs(const struct arguments *args, const char *path)
{
	const char *dot = strrchr(basename(path), '.');
	int status = CLI_DONE;

	for (size_t i = 0; status == CLI_DONE && i < args->file_count; i++)
		status = output_check_spares(path, input_path(args->files[i]));
	if (status == CLI_DONE && dot && access(path, F_OK) == 0 &&
	    text_list_has(".cu .cuh .c .cc .cpp .h .hpp .inc .inl", " ", dot))
		return cli_usage_error("writing %s would overwrite a source file", path);
	return status;
}

static int write_code(const struct arguments *args, const char *path, const cubind_result *result,
		      struct span code)
{
	int status = check_spares_inputs(args, path);

	for (size_t i = 0; status == CLI_DONE && cubind_result_header(result, i); i++)
		status = output_check_spares(path, cubind_result_header(result, i));
	return status == CLI_DONE ? cli_write_file(path, code) : status;
}

/* In a directory, FILE.cu becomes FILE.cubin, or FILE.sm_90.cubin if there are several archs. */
static int write_output(struct arguments *args, const char *file, bool name_arch,
			const cubind_result *result)
{
	const char *base = basename(file), *dot = strrchr(base, '.');
	cubind_format format = cubind_result_format(result);
	struct span code;

	code.data = cubind_result_data(result, CUBIND_FORMAT_AUTO, &code.len);
	if (!code.data)
		return cli_fail("%s: these options give no output to write", file);
	if (!args->output_is_directory)
		return write_code(args, args->output, result, code);

	const char *path =
		arena_printf(&args->arena, "%s/%.*s%s%s.%s", args->output,
			     (int)(dot && dot != base ? (size_t)(dot - base) : strlen(base)), base,
			     name_arch ? "." : "", name_arch ? cubind_result_arch(result) : "",
			     format_name(format));
	return write_code(args, path, result, code);
}

static int deliver(struct arguments *args, const char *file, bool name_arch,
		   const cubind_result *result)
{
	const char *log = cubind_result_log(result), *reason = cubind_result_bypass_reason(result);

	cli_print_lines(stderr, log);
	if (*log && log[strlen(log) - 1] != '\n')
		fputc('\n', stderr);
	if (args->verbose) {
		cli_print_word(stderr, file);
		fprintf(stderr, " (%s): %s%s", cubind_result_arch(result),
			cubind_origin_name(cubind_result_origin(result)), reason ? ", as " : "");
		cli_print_lines(stderr, reason ? reason : "");
		fputc('\n', stderr);
	}
	return args->output ? write_output(args, file, name_arch, result) : CLI_DONE;
}

static void print_names(const struct arguments *args, const cubind_result *result)
{
	FILE *to = args->output && strcmp(args->output, "-") == 0 ? stderr : stdout;

	for (size_t i = 0; i < args->name_count; i++) {
		const char *lowered = cubind_result_lowered_name(result, args->names[i]);
		cli_print_word(to, args->names[i]);
		fputc('\t', to);
		cli_print_word(to, lowered ? lowered : "");
		fputc('\n', to);
	}
}

static int check_output(const struct arguments *args, size_t count)
{
	if (!args->output || count == 1)
		return CLI_DONE;
	if (!args->output_is_directory)
		return cli_usage_error("there are %zu outputs, so -o must name a directory%s",
				       count,
				       args->file_count == 1 ? "; or use --emit fatbin" : "");
	for (size_t i = 0; i < args->file_count; i++)
		for (size_t j = 0; j < i; j++)
			if (strcmp(basename(args->files[i]), basename(args->files[j])) == 0)
				return cli_usage_error("%s and %s would have the same output",
						       args->files[j], args->files[i]);
	return CLI_DONE;
}

static int compile_all(struct arguments *args)
{
	/* Several archs make one fatbin if that is asked for, or is all that one file could be. */
	bool packed = args->emit == CUBIND_FORMAT_FATBIN ||
		      (!args->emit && args->output && !args->output_is_directory);
	size_t per_file = args->arch_count > 1 && !packed ? (size_t)args->arch_count : 1;
	size_t count = args->file_count * per_file;
	cubind_job **jobs = arena_array(&args->arena, count, sizeof(cubind_job *));
	int status = jobs ? check_output(args, count) : cli_fail("out of memory");

	if (!jobs || status != CLI_DONE)
		return status;
	for (size_t i = 0; i < count && status == CLI_DONE; i++) {
		struct arch arch = args->archs[i % per_file];
		struct arch_text one =
			arch.number ? arch_format(arch) : (struct arch_text){ "native" };
		cubind_request request = { .struct_size = sizeof(request),
					   .name = input_path(args->files[i / per_file]),
					   .arch = per_file > 1 ? one.text : args->arch,
					   .options = args->options,
					   .option_count = args->option_count,
					   .name_expressions = args->names,
					   .name_expression_count = args->name_count,
					   .toolkit = args->toolkit,
					   .emit = args->emit,
					   .flags = args->flags };
		if (cubind_compile_start(&request, &jobs[i]) != CUBIND_OK)
			status = cli_fail("%s", cubind_last_error());
	}
	for (size_t i = 0; i < count && jobs[i]; i++) {
		cubind_result *result;
		if (cubind_job_wait(jobs[i], &result) != CUBIND_OK)
			status = cli_fail("%s", cubind_last_error());
		else if (deliver(args, args->files[i / per_file], per_file > 1, result) != CLI_DONE)
			status = CLI_FAILED;
		else if (i % per_file == 0)
			print_names(args, result);
		cubind_result_free(result);
	}
	return status;
}

static int link_all(struct arguments *args)
{
	cubind_input *inputs = arena_array(&args->arena, args->file_count, sizeof(*inputs));
	cubind_link_request request = { .struct_size = sizeof(request),
					.inputs = inputs,
					.input_count = args->file_count,
					.arch = args->arch,
					.options = args->options,
					.option_count = args->option_count,
					.toolkit = args->toolkit,
					.emit = args->emit,
					.flags = args->flags };
	cubind_result *result;

	if (args->name_count || args->arch_count > 1 || args->emit > CUBIND_FORMAT_PTX)
		return cli_usage_error(
			"a link takes one arch and no --name, and emits cubin or ptx");
	if (!inputs)
		return cli_fail("out of memory");
	for (size_t i = 0; i < args->file_count; i++)
		inputs[i].name = input_path(args->files[i]);
	int status = cubind_link(&request, &result) == CUBIND_OK
			     ? deliver(args, args->files[0], false, result)
			     : cli_fail("%s", cubind_last_error());
	cubind_result_free(result);
	return status;
}

static int run_with(bool links, int argc, char **argv)
{
	struct arguments args = { .links = links };
	int status = arguments_parse(&args, argc, argv);

	if (status == CLI_DONE && args.output)
		status = check_spares_inputs(&args, args.output);
	if (status == CLI_DONE)
		status = links ? link_all(&args) : compile_all(&args);
	arena_deinit(&args.arena);
	return status;
}

static int run_compile(int argc, char **argv)
{
	return run_with(false, argc, argv);
}

static int run_link(int argc, char **argv)
{
	return run_with(true, argc, argv);
}

#define SHARED_HELP                                                                     \
	"  --toolkit DIR      a toolkit's directory, or the path of its libnvrtc\n"     \
	"  --real-paths       show the compiler real paths; a moved tree then misses\n" \
	"  --no-cache         work in this process, and leave the cache alone\n"        \
	"  -v, --verbose      say where each result came from\n"

const struct cli_command cli_compile = {
	.name = "compile",
	.usage = "FILE... [--arch A[,A...]] [--emit KIND] [--name EXPR]... [-o OUT] "
		 "[NVRTC-OPTION...]",
	.summary = "Compile CUDA C++ through the cache",
	.help = "Files and archs are compiled side by side; \"-\" is standard input. Without -o "
		"the\n"
		"results only go into the cache. The compiler's log goes to standard error.\n"
		"NVRTC's usual options, such as -D and -I, can stand anywhere; all that follows\n"
		"\"--\" goes to NVRTC as it is.\n\n"
		"  --arch A[,A...]    sm_90, sm_90a, compute_90, 90, 9.0 or native (the default)\n"
		"  --emit KIND        cubin, ptx, ltoir or fatbin; the default is OUT's "
		"extension,\n"
		"                     or else cubin, or a fatbin for several archs in one file\n"
		"  --name EXPR        instantiate EXPR, and print \"EXPR<TAB>lowered name\"\n"
		"  -o, --output OUT   a file, \"-\", or a directory for several outputs\n"
		"  --std-headers      supply <stdint.h>, <math.h>, <type_traits> and the like\n"
		"  --no-default-includes\n"
		"                     do not search the toolkit's include directories\n" SHARED_HELP
		"\nExample: cubinctl compile reduce.cu --arch sm_90 --name 'reduce<float, 256>' "
		"\\\n"
		"             -Iinclude --use_fast_math -o reduce.cubin\n",
	.run = run_compile,
};

const struct cli_command cli_link = {
	.name = "link",
	.usage = "INPUT... [--arch A] [--emit cubin|ptx] [-o OUT] [NVJITLINK-OPTION...]",
	.summary = "Link device code through the cache",
	.help = "An input is PTX, a cubin, LTO-IR, a fatbin, an object or an archive, told by its\n"
		"contents. libcudadevrt.a is found in the toolkit. -arch is supplied, and -lto "
		"for\n"
		"LTO-IR.\n\n"
		"  --arch A           sm_90, sm_90a, 90, 9.0 or native (the default)\n"
		"  --emit KIND        cubin, or ptx if every input is LTO-IR\n"
		"  -o, --output OUT   a file, or \"-\"\n" SHARED_HELP
		"\nExample: cubinctl link main.ltoir helper.ltoir --arch sm_90 -o app.cubin\n",
	.run = run_link,
};
