plait_library(core Threads::Threads m ${CMAKE_DL_LIBS})
