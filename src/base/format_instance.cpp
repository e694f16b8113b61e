#include "base/format_instance.h"

#ifdef BRUME_FORMAT_INSTANCE
BRUME_FORMAT_INSTANCE;
#endif
