#include "daemon/entry/key.h"

#include "daemon/util/digest.h"

/*
 * Change this whenever the same request could give another result. If that concerns one compiler
 * alone, change its key_version instead, which is in the request's compiler id.
 */
#define KEY_FORMAT "cubind key 1\n"

void key_of_request(uint8_t key[DIGEST_SIZE], struct span canonical)
{
	digest_of(key, span_of_text(KEY_FORMAT), canonical);
}
