/* Under `cubinctl env`, tells a service from any other command as it is loaded. */
#ifndef CUBIND_CLIENT_DROPIN_SERVICE_H
#define CUBIND_CLIENT_DROPIN_SERVICE_H

/* From the drop-in's constructor. For any other command it makes no system call. */
void service_notice(char **argv);

#endif
