/*
 * NVIDIA's own cache, which serves cuDNN and PTX that is given to the driver. It is a file for each
 * compile, which the driver opens by name when it needs it, and checks. So each file is an entry:
 * it is restored just before that, and one that the driver writes is stored.
 */
#ifndef CUBIND_CLIENT_DROPIN_DRIVER_CACHE_H
#define CUBIND_CLIENT_DROPIN_DRIVER_CACHE_H

/* Before a file is opened for reading whose path ends with `name`, such as "3/f/0123456789abcd". */
void driver_cache_before_open(const char *path, const char *name);

#endif
