plait_library(cpu plait_core)
