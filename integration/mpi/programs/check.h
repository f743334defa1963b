/* What the test programs share. One that passes prints "ok" on rank 0, and nothing else. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define MOST 16
#define EACH(i, count) for (int i = 0; i < (count); i++)
#define INTS(...) ((int[]){__VA_ARGS__})
#define CHECK(holds) ((holds) ? (void)0 : (printf("%s:%d on rank %d: %s\n", __FILE__, __LINE__, rank, #holds), exit(1)))
#define HOLDS(array, ...) CHECK(!memcmp(array, INTS(__VA_ARGS__), sizeof INTS(__VA_ARGS__)))
#define FAILS(class, call) CHECK((call) == MPI_ERR_##class)

static int rank, size, left, right;

static inline void start(void) {
    int started;
    MPI_Initialized(&started);
    if (!started) MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    left = (rank + size - 1) % size, right = (rank + 1) % size;
}

static inline int finish(void) {
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}

static inline MPI_Datatype committed(MPI_Datatype *type) { return MPI_Type_commit(type), *type; }

/* Even ranks against odd ones. */
static inline MPI_Comm halves(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, rank % 2, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 7, &inter);
    MPI_Comm_free(&half);
    return inter;
}
