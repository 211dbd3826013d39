#include "client/cli/cmd/doctor.h"

#include "proto/util/units.h"
#include <stdlib.h>

#include "client/cli/cmd/commands.h"
#include "client/cli/util/terminal.h"
#include "cubind.h"

#define VERDICT_WIDTH 8
#define SUBJECT_WIDTH 10

static size_t problems;

/* Flushed, as the next thing to be tried may be a library that crashes or hangs. */
__attribute__((format(printf, 1, 0))) static void print_line(const char *format, va_list args)
{
	SCOPED(buf) text = { 0 };

	buf_vprintf(&text, format, args);
	cli_print_word(stdout, buf_text(&text) ? buf_text(&text) : "");
	putchar('\n');
	fflush(stdout);
}

void doctor_report(enum verdict verdict, const char *subject, const char *format, ...)
{
	static const struct {
		const char *word;
		enum colour colour;
	} looks[] = { [FINE] = { "ok", GREEN },
		      [NOTE] = { "note", YELLOW },
		      [PROBLEM] = { "PROBLEM", RED } };
	va_list args;

	terminal_printf(looks[verdict].colour, "%-*s", VERDICT_WIDTH, looks[verdict].word);
	printf(" %-*s ", SUBJECT_WIDTH, subject);
	va_start(args, format);
	print_line(format, args);
	va_end(args);
	problems += verdict == PROBLEM;
}

void doctor_advise(const char *format, ...)
{
	va_list args;

	terminal_printf(BOLD, "%*s %-*s ", VERDICT_WIDTH, "", SUBJECT_WIDTH, "remedy:");
	va_start(args, format);
	print_line(format, args);
	va_end(args);
}

/* Returns whether it worked, cached or not. */
static bool judge(const char *subject, const char *arch, cubind_status status,
		  const cubind_result *result, const struct compiler_build *build)
{
	const char *variable = parse_switch(getenv("CUBIND_DISABLE"))
				       ? "CUBIND_DISABLE"
				       : compiler_variable_set(build->compiler);

	if (status != CUBIND_OK) {
		doctor_report(PROBLEM, subject, "for %s: %s", arch, cubind_last_error());
		doctor_advise("if `cubinctl %s --no-cache` works, raise the daemon's limits on a "
			      "compile; if not, install the toolkit again",
			      subject);
		return false;
	}
	if (!cubind_result_bypass_reason(result)) {
		doctor_report(FINE, subject, "works (%s) for %s",
			      cubind_origin_name(cubind_result_origin(result)), arch);
		return true;
	}
	doctor_report(PROBLEM, subject, "works, but is not cached for %s: %s", arch,
		      cubind_result_bypass_reason(result));
	if (variable)
		doctor_advise("unset %s", variable);
	else if (build->unidentified)
		doctor_advise("install it again as NVIDIA ships it, or name another toolkit in "
			      "CUBIND_TOOLKIT");
	else if (text_starts_with(cubind_result_bypass_reason(result), "the compiler "))
		doctor_advise("this release does something that cubind does not know; upgrade "
			      "cubind, or name another toolkit in CUBIND_TOOLKIT");
	else
		doctor_advise("see to what is said of the daemon above, or read its log");
	return true;
}

/* The compilers take other paths, and make other calls, for other archs. */
static void check_arch(const struct toolkit *toolkit, struct arch arch, bool with_link)
{
	struct arch_text name = arch_format(arch);
	cubind_request request = {
		.struct_size = sizeof(request),
		.name = "doctor.cu",
		.source = "extern \"C\" __global__ void doctor(int *p) { *p = 1; }",
		.arch = name.text
	};
	cubind_result *compiled = NULL, *linked = NULL;
	cubind_status status = cubind_compile(&request, &compiled);

	if (judge("compile", name.text, status, compiled, toolkit->builds) && with_link &&
	    !arch.ptx_only && !cubind_result_bypass_reason(compiled)) {
		cubind_input input = { .result = compiled, .format = CUBIND_FORMAT_PTX };
		cubind_link_request link = { .struct_size = sizeof(link),
					     .inputs = &input,
					     .input_count = 1,
					     .arch = name.text };
		status = cubind_link(&link, &linked);
		judge("link", name.text, status, linked, toolkit_build(toolkit, REQUEST_LINK));
	}
	cubind_result_free(linked);
	cubind_result_free(compiled);
}

static int run_doctor(int argc, char **argv)
{
	struct cuda_findings cuda = { 0 };

	cli_parse(argc, argv, NULL, 0, 0);
	doctor_check_cuda(&cuda);
	doctor_check_daemon(cuda.toolkit);
	for (size_t i = 0; cuda.toolkit && i < cuda.arch_count; i++)
		check_arch(cuda.toolkit, cuda.archs[i], cuda.can_link);
	return problems ? CLI_FAILED : CLI_DONE;
}

const struct cli_command cli_doctor = {
	.name = "doctor",
	.usage = "",
	.summary = "Check the toolkit, the GPUs, the daemon, its store and its remote",
	.help = "Compiles and links a small kernel through the cache for each GPU; with none, for\n"
		"sm_90 and the toolkit's newest arch. Fails if it finds a problem, and gives each\n"
		"one's remedy. Having no GPU is only a note.\n",
	.run = run_doctor,
};
