add_library(plait_collectives STATIC collectives.c staged.c)
target_link_libraries(plait_collectives PUBLIC plait_backends)

if(PLAIT_SERVICE)
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(plait_mpi STATIC mpi_world.c)
  target_link_libraries(plait_mpi PUBLIC plait_collectives PRIVATE MPI::MPI_C)
endif()
