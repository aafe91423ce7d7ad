# What all targets share: language, warnings, sanitizers and where the products go.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The executable finds its modules in ../lib/plait, in a build tree as when installed.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(PLAIT_MODULE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/plait)

include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(_GNU_SOURCE PLAIT_VERSION="${PROJECT_VERSION}")

# Structs are often initialised by their leading fields, which leaves the rest zero on purpose.
set(warnings -Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers
  -Werror=implicit-function-declaration)
if(CMAKE_C_COMPILER_ID MATCHES Clang)
  # Constants are enumerators here, and are meant to mix with floats.
  list(APPEND warnings -Wno-enum-float-conversion)
endif()
if(PLAIT_WERROR)
  list(APPEND warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${warnings}>")

if(PLAIT_SANITIZE)
  set(sanitizers -fsanitize=${PLAIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitizers}>")
  add_link_options(${sanitizers})
endif()

find_package(Threads REQUIRED)
if(PLAIT_SERVICE)
  find_package(PkgConfig REQUIRED)
endif()

# plait_library(NAME [dependencies...]) makes the static library plait_NAME of the C files in this folder.
function(plait_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  add_library(plait_${name} STATIC ${sources})
  target_link_libraries(plait_${name} PUBLIC ${ARGN})
endfunction()
