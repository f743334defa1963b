/* Without an argument, mistakes that return. With one, the named mistake that ends the job. */
#include <signal.h>
#include <unistd.h>
#include "check.h"

static int a[MOST], b[MOST], raised;
static void count_errors(MPI_Comm *comm, int *code, ...) { raised += *comm == WORLD && *code != MPI_SUCCESS; }

static void arguments(void) {
    MPI_Comm freed, comm;
    MPI_Datatype raw, stale;
    MPI_Request request, ended;
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm), freed = comm, MPI_Comm_free(&comm);
    MPI_Type_contiguous(2, MPI_INT, &raw), MPI_Type_commit(&raw), stale = raw, MPI_Type_free(&raw);
    MPI_Type_contiguous(2, MPI_INT, &raw);
    MPI_Ibarrier(WORLD, &request), ended = request, MPI_Wait(&request, IGNORE);
    FAILS(COMM, MPI_Scan(a, b, 1, MPI_INT, MPI_SUM, MPI_COMM_NULL));
    CHECK(raised == 1);
    FAILS(COMM, MPI_Barrier(freed));
    FAILS(COMM, MPI_Barrier((MPI_Comm)raw));
    FAILS(COMM, MPI_Comm_free(&(MPI_Comm){WORLD}));
    FAILS(TYPE, MPI_Scan(a, b, 1, MPI_DATATYPE_NULL, MPI_SUM, WORLD));
    FAILS(TYPE, MPI_Send(a, 1, raw, 0, 0, WORLD));
    FAILS(TYPE, MPI_Send(a, 1, stale, 0, 0, WORLD));
    FAILS(COUNT, MPI_Scan(a, b, -1, MPI_INT, MPI_SUM, WORLD));
    FAILS(COUNT, MPI_Send_c(a, INT64_MAX, MPI_INT, 0, 0, WORLD));
    FAILS(OP, MPI_Scan(a, b, 1, MPI_INT, MPI_OP_NULL, WORLD));
    FAILS(OP, MPI_Allreduce(a, b, 1, MPI_FLOAT, MPI_BAND, WORLD));
    FAILS(BUFFER, MPI_Scan(a, a + 1, 2, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Allgather(a + rank, 1, MPI_INT, a, 1, MPI_INT, WORLD));
    FAILS(BUFFER, MPI_Allreduce(a, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    FAILS(BUFFER, MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, IGNORE));
    FAILS(BUFFER, MPI_Pack(a, 8, MPI_INT, a + 1, 32, INTS(0), WORLD));
    FAILS(ROOT, MPI_Bcast(a, 1, MPI_INT, size, WORLD));
    FAILS(RANK, MPI_Send(a, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(TAG, MPI_Send(a, 1, MPI_INT, 0, MPI_ANY_TAG, WORLD));
    FAILS(REQUEST, MPI_Wait(&ended, IGNORE));
    FAILS(ARG, MPI_Comm_rank(WORLD, NULL));
    FAILS(TOPOLOGY, MPI_Neighbor_allgather(a, 1, MPI_INT, b, 1, MPI_INT, WORLD));
    FAILS(UNSUPPORTED_OPERATION, MPI_Win_create(a, 4, 1, MPI_INFO_NULL, WORLD, &(MPI_Win){0}));
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(MPI_ERR_UNSUPPORTED_OPERATION, text, b);
    CHECK(strstr(text, "MPI_Win_create"));

    MPI_Send(INTS(1, 2, 3), 3, MPI_INT, right, 0, WORLD);
    MPI_Irecv(b, 2, MPI_INT, left, 0, WORLD, &request);
    b[2] = 0;
    FAILS(IN_STATUS, MPI_Waitall(1, &request, &status));
    HOLDS(b, 1, 2, 0);
    CHECK(status.MPI_ERROR == MPI_ERR_TRUNCATE && status.MPI_SOURCE == left);
    CHECK(!MPI_Barrier(WORLD));
}

static void survive(void) {
    MPI_Comm rest;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(WORLD);
    if (rank == 1) raise(SIGKILL);
    int code = MPI_Allreduce(a, b, 1, MPI_INT, MPI_SUM, WORLD), flag = 3 << rank;
    CHECK(code == MPIX_ERR_PROC_FAILED || code == MPIX_ERR_REVOKED);
    MPIX_Comm_revoke(WORLD);
    CHECK(!MPIX_Comm_shrink(WORLD, &rest));
    flag = 4 | rank / 2;
    CHECK(!MPIX_Comm_agree(rest, &flag) && flag == 4);
    MPI_Allreduce(INTS(1), b, 1, MPI_INT, MPI_SUM, rest);
    CHECK(b[0] == size - 1);
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    MPI_Request request;
#define IS(name) (argc > 1 && !strcmp(argv[1], name))
    if (IS("early")) MPI_Barrier(WORLD);
    start();
    if (IS("cycle")) MPI_Recv(a, 1, MPI_INT, left, 4, WORLD, IGNORE);
    if (IS("sends")) MPI_Issend(a, 1, MPI_INT, right, 4, WORLD, &request), MPI_Wait(&request, IGNORE);
    if (IS("mixed")) rank ? MPI_Barrier(WORLD) : MPI_Recv(a, 1, MPI_INT, 1, 4, WORLD, IGNORE);
    if (IS("unsent") && rank == 0) MPI_Recv(a, 1, MPI_INT, MPI_ANY_SOURCE, 4, WORLD, IGNORE);
    if (IS("slow")) rank ? MPI_Barrier(WORLD) : (sleep(3), MPI_Barrier(WORLD));
    if (IS("mismatch")) MPI_Allreduce(a, b, 1, MPI_INT, rank ? MPI_SUM : MPI_MAX, WORLD);
    if (IS("rank")) MPI_Send(a, 1, MPI_INT, 9, 0, WORLD);
    if (IS("abort") && rank == 1) puts("said before"), MPI_Abort(WORLD, 42);
    if (IS("survive")) survive();
    if (argc == 1) MPI_Comm_create_errhandler(count_errors, &handler), MPI_Errhandler_set(WORLD, handler), arguments();
    return finish();
}
