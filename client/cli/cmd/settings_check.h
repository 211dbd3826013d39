/* A daemon reads its settings once, so a client's CUBIND_BUNDLE or CUBIND_REMOTE may do nothing. */
#ifndef CUBIND_CLIENT_CLI_CMD_SETTINGS_CHECK_H
#define CUBIND_CLIENT_CLI_CMD_SETTINGS_CHECK_H

/* Reports each that will have no effect. It starts no daemon, and is free if neither is set. */
void settings_check(void (*report)(const char *variable, const char *problem, const char *remedy));

#endif
