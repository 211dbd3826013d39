/*
 * The world as a compiler sees it. This executable defines the libc calls through which NVRTC
 * and nvJitLink reach files, the clock and the process id, and the loader binds them to ours.
 * Files come from the daemon, and everything else is fixed or follows from the request.
 */
#ifndef CUBIND_DAEMON_WORKER_HOOKS_H
#define CUBIND_DAEMON_WORKER_HOOKS_H

void hooks_set_cwd(const char *path);

#endif
