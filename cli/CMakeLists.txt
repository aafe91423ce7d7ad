file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(plait ${sources})
target_link_libraries(plait PRIVATE plait_coordinator plait_worker)
