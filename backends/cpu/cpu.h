// The CPU backend.
#pragma once

#include "backends/backend.h"

extern const BackendDriver plait_cpu_driver;
