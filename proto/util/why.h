/* The sentence that goes with a failure, carried up to whoever reports it. */
#ifndef CUBIND_PROTO_UTIL_WHY_H
#define CUBIND_PROTO_UTIL_WHY_H

struct why {
	char text[2048];
};

/* Sets the sentence, cut to fit, and returns `code`. An argument may be why->text itself. */
int why_set(struct why *why, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

#endif
