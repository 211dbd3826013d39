/*
 * Triton fails if it cannot import the cache manager that its variable names. A program may have
 * replaced PYTHONPATH, or may ignore it; so the drop-in sees to the path as Triton is imported.
 */
#ifndef CUBIND_CLIENT_DROPIN_PYTHON_H
#define CUBIND_CLIENT_DROPIN_PYTHON_H

/* The function that Python looks up as it loads Triton's extension module. */
#define PYTHON_PLUGIN_TRIGGER "PyInit_libtriton"

/* Appends the manager's directory to sys.path. The caller holds the GIL. */
void python_extend_path(void);

#endif
