#include "engine/native/native_engine.h"
