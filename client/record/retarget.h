/* Turns a recorded call into the one that the program would make on another GPU or toolkit. */
#ifndef CUBIND_CLIENT_RECORD_RETARGET_H
#define CUBIND_CLIENT_RECORD_RETARGET_H

#include "client/record/read.h"
#include "compiler/arch.h"
#include "compiler/toolkit.h"

/* The arch in a request's options. False if there is none, or it is in no known spelling. */
bool retarget_current_arch(const struct request *request, struct arch *arch);

/* The target, as a program that asked for the recorded arch would spell it. */
struct arch retarget_respell(struct arch recorded, struct arch target);

/*
 * Changes the number in the arch option and keeps its spelling: a program that asked for compute_80
 * or sm_90a will ask for compute_100 or sm_100a. Failures show in the arena.
 */
void retarget_arch(struct request *request, struct arch target, struct arena *arena);

/* Points the options that led to the recorded toolkit's headers at those of another. Likewise. */
void retarget_toolkit(struct request *request, const struct record_call *call,
		      const struct toolkit *toolkit, struct arena *arena);

/* Puts what a feed's source has made now in the place of what it made then. Likewise. */
void retarget_input(struct request_item *item, struct span output, enum result_part part,
		    struct arena *arena);

#endif
