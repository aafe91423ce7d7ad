plait_library(client plait_files plait_proto)
add_subdirectory(library)
