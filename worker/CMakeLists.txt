plait_library(worker plait_mpi plait_mesh)
