pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(plait ${sources})
target_link_libraries(plait PRIVATE plait_coordinator plait_worker plait_client PkgConfig::JANSSON)
