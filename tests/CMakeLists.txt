# plait_pytest(NAME path [pytest arguments...]) runs Python tests against what this build tree holds. A test that
# is marked `slow` runs only in a suite whose arguments ask for it.
function(plait_pytest name path)
  if(NOT PLAIT_SERVICE)
    return()
  endif()
  add_test(NAME ${name}
    COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/${path} ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set(environment
    PATH=path_list_prepend:${PROJECT_BINARY_DIR}/bin
    PYTHONPATH=path_list_prepend:${PROJECT_SOURCE_DIR}/client/python
    PLAIT_BUILD=set:${PROJECT_BINARY_DIR}
    PLAIT_SANITIZE=set:${PLAIT_SANITIZE})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT_MODIFICATION "${environment}" TIMEOUT 900)
endfunction()

# plait_c_test(NAME source [libraries...]) builds and registers a cmocka program.
function(plait_c_test name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN} PkgConfig::CMOCKA)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_test(NAME ${name} COMMAND ${name})
endfunction()

if(PLAIT_SERVICE)
  pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
  if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
    set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  endif()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
endif()

# Each folder with a CMakeLists.txt adds its own tests.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list IN LISTS lists)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
