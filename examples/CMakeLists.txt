# Outside this tree, `find_package(plait REQUIRED)` gives the same target.
add_executable(decode decode.c)
target_link_libraries(decode PRIVATE plait::plait m)
set_target_properties(decode PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
