add_library(plait_collectives STATIC collectives.c staged.c)
target_link_libraries(plait_collectives PUBLIC plait_backends)

if(PLAIT_SERVICE)
  find_package(MPI REQUIRED COMPONENTS C)
  add_library(plait_mpi STATIC mpi_world.c)
  target_link_libraries(plait_mpi PUBLIC plait_collectives PRIVATE MPI::MPI_C)
  add_library(plait_mesh STATIC mesh.c mesh_port.c)
  target_link_libraries(plait_mesh PUBLIC plait_collectives plait_proto)
endif()

if(PLAIT_HAS_NCCL)
  add_library(plait_nccl MODULE nccl.c)
  target_include_directories(plait_nccl SYSTEM PRIVATE ${PLAIT_NCCL_INCLUDE})
  target_link_libraries(plait_nccl PRIVATE plait_core CUDA::cudart ${PLAIT_NCCL_LIBRARY})
  set_target_properties(plait_nccl PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PLAIT_MODULE_DIRECTORY} INSTALL_RPATH_USE_LINK_PATH ON)
endif()
