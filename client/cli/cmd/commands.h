/* cubinctl's commands. */
#ifndef CUBIND_CLIENT_CLI_CMD_COMMANDS_H
#define CUBIND_CLIENT_CLI_CMD_COMMANDS_H

#include "client/cli/util/cli.h"

extern const struct cli_command cli_compile;
extern const struct cli_command cli_link;
extern const struct cli_command cli_run;
extern const struct cli_command cli_env;
extern const struct cli_command cli_report;
extern const struct cli_command cli_stats;
extern const struct cli_command cli_ls;
extern const struct cli_command cli_show;
extern const struct cli_command cli_explain;
extern const struct cli_command cli_verify;
extern const struct cli_command cli_pin;
extern const struct cli_command cli_rm;
extern const struct cli_command cli_clear;
extern const struct cli_command cli_doctor;
extern const struct cli_command cli_stop;
extern const struct cli_command cli_export;
extern const struct cli_command cli_import;
extern const struct cli_command cli_prewarm;
extern const struct cli_command cli_push;
extern const struct cli_command cli_metrics;
extern const struct cli_command cli_keygen;
extern const struct cli_command cli_driver;

/* Whether cubinctl's first argument is a compiler's path; and that run, with its exit status. */
bool cli_is_launch(char **argv);
int cli_launch(char **argv);

#endif
