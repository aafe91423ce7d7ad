plait_library(plan plait_ops)
