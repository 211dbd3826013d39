#include "client/cli/cmd/compile_args.h"

#include "client/cli/util/cli.h"
#include "cubind.h"

#include <string.h>
#include <strings.h>
#include <sys/stat.h>

static const char *const format_names[] = {
	[CUBIND_FORMAT_CUBIN] = "cubin",     [CUBIND_FORMAT_PTX] = "ptx",
	[CUBIND_FORMAT_LTOIR] = "ltoir",     [CUBIND_FORMAT_FATBIN] = "fatbin",
	[CUBIND_FORMAT_OPTIXIR] = "optixir", [CUBIND_FORMAT_TILEIR] = "tileir"
};

/* NVRTC's long options. Any word with one dash that is not ours is the compiler's too. */
static const char long_flags[] =
	"--use_fast_math --device-debug --generate-line-info --device-c --device-w --restrict "
	"--extensible-whole-program --dlink-time-opt --gen-opt-lto --optix-ir --minimal "
	"--extra-device-vectorization --disable-warnings --device-as-default-execution-space "
	"--device-int128 --device-float128 --no-source-include --display-error-number "
	"--no-display-error-number --relocatable-ptx --enable-tile --tile-only --pch --Wreorder";

/* These may have their value in the next word. */
static const char options_with_values[] =
	"-D -U -I -include -std -arch -rdc -maxrregcount -Xptxas -ftz -fmad -prec-div -prec-sqrt "
	"-dopt -Ofc -diag-suppress -diag-warn -diag-error -split-compile --define-macro "
	"--undefine-macro --include-path --pre-include --std --gpu-architecture --maxrregcount "
	"--relocatable-device-code --ptxas-options --ftz --fmad --prec-div --prec-sqrt --dopt "
	"--Ofast-compile --diag-suppress --diag-warn --diag-error --warning-as-error "
	"--split-compile --builtin-move-forward --builtin-initializer-list --optimization-info "
	"--frandom-seed --jump-table-density --brief-diagnostics";

const char *format_name(uint32_t format)
{
	return format_names[format];
}

/* CUBIND_FORMAT_AUTO if it is none. */
static uint32_t format_named(const char *name)
{
	for (uint32_t i = 0; i < COUNT_OF(format_names); i++)
		if (format_names[i] && strcasecmp(format_names[i], name) == 0)
			return i;
	return CUBIND_FORMAT_AUTO;
}

static int take_emit(void *format, const char *text)
{
	*(uint32_t *)format = format_named(text);
	return format_named(text)
		       ? CLI_DONE
		       : cli_usage_error("--emit takes cubin, ptx, ltoir or fatbin, not \"%s\"",
					 text);
}

/* A repeated --arch adds to the list. */
static int take_arch(void *target, const char *text)
{
	struct arguments *args = target;
	struct why why;

	args->arch = args->arch ? arena_printf(&args->arena, "%s,%s", args->arch, text) : text;
	args->arch_count = arch_parse_list(args->archs, args->arch, &why);
	return args->arch_count < 0 ? cli_usage_error("%s", why.text) : CLI_DONE;
}

static int take_name(void *target, const char *text)
{
	struct arguments *args = target;

	args->names[args->name_count++] = text;
	return CLI_DONE;
}

static bool is_compilers(const char *word)
{
	char name[48];

	snprintf(name, sizeof(name), "%.*s", (int)strcspn(word, "="), word);
	if (word[0] != '-' || !word[1])
		return false;
	if (word[1] == '-')
		return text_list_has(long_flags, " ", name) ||
		       text_list_has(options_with_values, " ", name);
	if (text_list_has("-optix-ir -opt-info -optimize-unused-variables -verbose "
			  "-variables-used",
			  " ", name))
		return true;
	const char *rest = word + 1 + strspn(word + 1, "v");
	return *rest && *rest != 'o' && strcmp(rest, "h") != 0;
}

/* Takes the compiler's options out of the words before "--". Returns how many are left. */
static int take_compiler_options(struct arguments *args, int argc, char **argv)
{
	static const char ours_with_values[] = "-o -vo --output --name --arch --emit --toolkit";
	int kept = 1, at = 1;

	for (; at < argc && strcmp(argv[at], "--") != 0; at++) {
		const char *word = argv[at];
		if (!is_compilers(word)) {
			argv[kept++] = argv[at];
			if (at + 1 < argc && text_list_has(ours_with_values, " ", word))
				argv[kept++] = argv[++at];
		} else if (format_named(word + 1)) {
			args->emit = format_named(word + 1);
		} else if (args->links || !text_list_has("-O0 -O1 -O2 -O3", " ", word)) {
			/* NVRTC refuses nvcc's -O, and most values in a word of their own. */
			if (at + 1 < argc && text_list_has(options_with_values, " ", word))
				word = arena_printf(&args->arena, "%s%s%s", word,
						    word[2] ? "=" : "", argv[++at]);
			args->options[args->option_count++] = word;
		}
	}
	while (++at < argc)
		args->options[args->option_count++] = argv[at];
	return kept;
}

/* A driver loads a fatbin under any name, so several archs in a .cubin make one. */
static void take_format_from_output(struct arguments *args)
{
	const char *dot = strrchr(basename(args->output), '.');
	uint32_t format = dot ? format_named(dot + 1) : CUBIND_FORMAT_AUTO;

	if (format != CUBIND_FORMAT_CUBIN || args->arch_count <= 1)
		args->emit = format;
}

int arguments_parse(struct arguments *args, int argc, char **argv)
{
	bool real_paths = false, no_cache = false, no_includes = false, std_headers = false;
	const struct cli_flag flags[] = {
		{ "arch", CLI_CALL, .target = args, take_arch },
		{ "emit", CLI_CALL, .target = &args->emit, take_emit },
		{ "name", CLI_CALL, .target = args, take_name },
		{ "output", CLI_TEXT, .target = &args->output, .letter = 'o' },
		{ "toolkit", CLI_TEXT, .target = &args->toolkit },
		{ "real-paths", CLI_SWITCH, .target = &real_paths },
		{ "no-cache", CLI_SWITCH, .target = &no_cache },
		{ "no-default-includes", CLI_SWITCH, .target = &no_includes },
		{ "std-headers", CLI_SWITCH, .target = &std_headers },
		{ "verbose", CLI_SWITCH, .target = &args->verbose, .letter = 'v' },
		{ 0 },
	};
	struct stat st;

	args->names = arena_array(&args->arena, (size_t)argc, sizeof(char *));
	args->options = arena_array(&args->arena, (size_t)argc, sizeof(char *));
	if (!args->arena.failed)
		argc = take_compiler_options(args, argc, argv);
	if (args->arena.failed)
		return cli_fail("out of memory");
	for (size_t i = 0; i < args->option_count; i++)
		if (text_starts_with(args->options[i], "-gencode"))
			return cli_usage_error("only nvcc has -gencode; name the archs as in "
					       "--arch sm_80,sm_90,compute_90");
	cli_parse(argc, argv, flags, 0, INT_MAX);
	args->files = argv + optind;
	args->file_count = (size_t)(argc - optind);
	args->flags = (real_paths ? CUBIND_REAL_PATHS : 0) | (no_cache ? CUBIND_NO_CACHE : 0) |
		      (std_headers ? CUBIND_STD_HEADERS : 0) |
		      (no_includes ? CUBIND_NO_DEFAULT_INCLUDES : 0);
	args->output_is_directory =
		args->output && stat(args->output, &st) == 0 && S_ISDIR(st.st_mode);
	if (!args->emit && args->output && !args->output_is_directory)
		take_format_from_output(args);
	return args->file_count ? CLI_DONE : cli_usage_error("no file was given");
}
