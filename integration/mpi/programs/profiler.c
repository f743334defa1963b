/* Counts the barriers of whatever it is linked with. */
#include <mpi.h>

int barriers_in_c;

int MPI_Barrier(MPI_Comm comm) { return barriers_in_c++, PMPI_Barrier(comm); }
