/* The key of a request. docs/key.md says what is in it, and why. */
#ifndef CUBIND_DAEMON_ENTRY_KEY_H
#define CUBIND_DAEMON_ENTRY_KEY_H

#include "proto/trace.h"

void key_of_request(uint8_t key[DIGEST_SIZE], struct span canonical);

#endif
