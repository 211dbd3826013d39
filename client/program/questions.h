/*
 * What a result may depend on besides files. Each question is a step of a trace, whose path begins
 * with the words below. They read well in `cubinctl explain`, with " changed" after them.
 */
#ifndef CUBIND_CLIENT_PROGRAM_QUESTIONS_H
#define CUBIND_CLIENT_PROGRAM_QUESTIONS_H

#include "client/entry/view.h"

/* A path follows these. */
#define QUESTION_LINK "the link "
#define QUESTION_LISTING "the listing of "
#define QUESTION_TIME "the time of "
#define QUESTION_INTERFACE "the interface of "
#define QUESTION_SPELLING "the spelling of "
#define QUESTION_EMBEDDED "the embedded path "
#define QUESTION_LENGTH "the length of the embedded path "

/* A name follows these. */
#define QUESTION_PROGRAM "PATH's "
#define QUESTION_VARIABLE "the variable "
#define QUESTION_LIBRARY "the loader's path for "

/* Two paths follow this, with QUESTION_AND between them. */
#define QUESTION_SAME_TIME "the match between the times of "
#define QUESTION_AND " and of "

#define QUESTION_DIRECTORY "the working directory"
#define QUESTION_VARIABLES "the set of variables that a wrapper sees"
#define QUESTION_PROCESSOR "the processor"
#define QUESTION_TERMINAL "the terminal or locale"

/* Whether a path follows those words. It does for "". */
bool question_is_of_path(const char *question);
/* Whether a whole question is about variables or the processor. Its answer then needs no roots. */
bool question_is_of_process(const char *question);

/* For an entry's view. */
enum path_kind question_answer(struct entry_view *view, const char *question,
			       uint8_t digest[DIGEST_SIZE]);

/* As execvp finds it. */
bool find_on_path(const char *name, char path[PATH_MAX]);

#endif
