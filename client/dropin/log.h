/* What the drop-in says, if CUBIND_LOG is set. */
#ifndef CUBIND_CLIENT_DROPIN_LOG_H
#define CUBIND_CLIENT_DROPIN_LOG_H

/* Writes one line whole, with control characters made harmless. Ignores errors. */
void log_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
