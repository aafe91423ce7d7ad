plait_library(ops plait_core)
