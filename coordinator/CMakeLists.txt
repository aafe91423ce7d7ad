pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
plait_library(coordinator plait_plan plait_proto PkgConfig::XXHASH)
