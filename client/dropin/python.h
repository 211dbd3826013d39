/*
 * Attaches the adapters inside a Python that loads their framework. That needs no variable, so none
 * is left to mislead a child, and it costs any other Python next to nothing.
 */
#ifndef CUBIND_CLIENT_DROPIN_PYTHON_H
#define CUBIND_CLIENT_DROPIN_PYTHON_H

/* For each symbol that the process looks up. */
void python_note_lookup(const char *symbol);

/* Takes out of the environment the cache manager that `cubinctl env` used to print. */
void python_drop_manager_variable(void);

#endif
