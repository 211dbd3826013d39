#include "client/dropin/function.h"

extern const struct frontend nvrtc_frontend, nvjitlink_frontend, nvvm_frontend;

const struct frontend *const frontends[] = { &nvrtc_frontend, &nvjitlink_frontend, &nvvm_frontend,
					     NULL };
