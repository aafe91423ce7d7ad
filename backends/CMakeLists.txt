add_subdirectory(cpu)
plait_library(backends plait_cpu)
