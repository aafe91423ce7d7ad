plait_library(worker plait_files plait_mpi plait_mesh)
