#include "client/gpujob.h"

#include "protocol/array.h"

const char *gpujob_version(void)
{
    return GPUJOB_VERSION;
}
