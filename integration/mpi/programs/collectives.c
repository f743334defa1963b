#include <complex.h>
#include "check.h"

static int form, in[4 * MOST], out[4 * MOST], ones[MOST], spaced[MOST], bytes[MOST];
static MPI_Datatype types[MOST];
static MPI_Request request;

/* Makes a call in the present form: blocking, started or persistent. */
#define CALL(Name, name, ...) \
    do if (form == 0) MPI_##Name(__VA_ARGS__); \
    else if (form == 1) MPI_I##name(__VA_ARGS__, &request), MPI_Wait(&request, IGNORE); \
    else MPI_##Name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), MPI_Start(&request), MPI_Wait(&request, IGNORE), MPI_Request_free(&request); \
    while (0)

static void reset(void) { EACH(i, 4 * MOST) in[i] = out[i] = 100 * rank + i; }

static void moving(void) {
    int root = size / 2, is_root = rank == root;
    reset();
    CALL(Bcast, bcast, out, 2, MPI_INT, root, WORLD);
    HOLDS(out, 100 * root, 100 * root + 1, 100 * rank + 2);
    /* What counts only at the root is nonsense elsewhere. */
    CALL(Gatherv, gatherv, in, 1, MPI_INT, is_root ? out : NULL, is_root ? ones : NULL, is_root ? spaced : NULL,
         is_root ? MPI_INT : MPI_DATATYPE_NULL, root, WORLD);
    if (is_root) EACH(i, size) CHECK(out[spaced[i]] == 100 * i);
    CALL(Scatter, scatter, is_root ? in : NULL, is_root ? 1 : -1, MPI_INT, is_root ? MPI_IN_PLACE : out, 1, MPI_INT, root, WORLD);
    CHECK(is_root || out[0] == 100 * root + rank);
    reset();
    CALL(Allgather, allgather, MPI_IN_PLACE, -1, MPI_DATATYPE_NULL, out, 2, MPI_INT, WORLD);
    EACH(i, 2 * size) CHECK(out[i] == 100 * (i / 2) + i);
    reset();
    CALL(Alltoallw, alltoallw, MPI_IN_PLACE, NULL, NULL, NULL, out, ones, bytes, types, WORLD);
    EACH(i, size) CHECK(out[spaced[i]] == 100 * i + spaced[rank] && out[2 * i + 1] == in[2 * i + 1]);
    CALL(Alltoall, alltoall, in, 1, MPI_INT, out, 4, MPI_BYTE, WORLD);
    EACH(i, size) CHECK(out[i] == 100 * i + rank);
}

/* Appends digits, which is associative and does not commute. An operand is a number, a gap and its scale. */
static void append(void *first, void *second, int *len, MPI_Datatype *type) {
    int *a = first, *b = second, bytes;
    MPI_Type_size(*type, &bytes);
    CHECK(bytes == 8);
    EACH(i, *len) b[3 * i] += a[3 * i] * b[3 * i + 2], b[3 * i + 2] *= a[3 * i + 2];
}

static void reducing(void) {
    int sum = 50 * size * (size - 1), digits = 0;
    reset();
    CALL(Reduce_scatter, reduce_scatter, MPI_IN_PLACE, out, ones, MPI_INT, MPI_SUM, WORLD);
    CHECK(out[0] == sum + size * rank);
    CALL(Exscan, exscan, in, rank ? out : NULL, 1, MPI_INT, MPI_MAX, WORLD);
    CHECK(rank == 0 || out[0] == 100 * left);
    struct { long double value; int index; } best = {-(rank / 2), rank};
    CALL(Allreduce, allreduce, MPI_IN_PLACE, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MINLOC, WORLD);
    CHECK(best.index == (size - 1) / 2 * 2);
    double complex turn = I, turns = 1;
    CALL(Allreduce, allreduce, MPI_IN_PLACE, &turn, 1, MPI_C_DOUBLE_COMPLEX, MPI_PROD, WORLD);
    EACH(i, size) turns *= I;
    CHECK(turn == turns);
    MPI_Op op;
    MPI_Datatype gapped;
    MPI_Op_create(append, 0, &op);
    MPI_Type_vector(2, 1, 2, MPI_INT, &gapped);
    MPI_Type_commit(&gapped);
    out[1] = -7;
    int mine[] = {rank + 1, 0, 10};
    CALL(Scan, scan, mine, out, 1, gapped, op, WORLD);
    EACH(i, rank + 1) digits = 10 * digits + i + 1;
    HOLDS(out, digits, -7);
    MPI_Reduce_local(INTS(9, 0, 10), mine, 1, gapped, op);
    HOLDS(mine, 91 + rank, 0, 100);
    MPI_Type_free(&gapped);
    MPI_Op_free(&op);
}

static void between_groups(MPI_Comm inter) {
    int side = rank % 2, own = (size + !side) / 2, remote = size - own, sum = 0, counts[MOST] = {0};
    int root = side ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
    EACH(i, remote) sum += 100 * (2 * i + !side);
    reset();
    CALL(Reduce, reduce, side ? in : NULL, rank ? NULL : out, 1, MPI_INT, MPI_SUM, root, inter);
    CHECK(rank || out[0] == sum);
    CALL(Allgather, allgather, in, 1 + side, MPI_INT, out, 2 - side, MPI_INT, inter);
    EACH(i, remote) CHECK(out[i * (2 - side)] == 100 * (2 * i + !side));
    counts[own - 1] = 2;
    CALL(Reduce_scatter, reduce_scatter, in, out, counts, MPI_INT, MPI_SUM, inter);
    if (rank / 2 == own - 1) HOLDS(out, sum, sum + remote);
}

static void neighbors(void) {
    MPI_Comm line, graph;
    MPI_Cart_create(WORLD, 1, &size, INTS(0), 1, &line);
    reset();
    CALL(Neighbor_alltoall, neighbor_alltoall, in, 1, MPI_INT, out, 1, MPI_INT, line);
    HOLDS(out, rank ? 100 * left + 1 : 0, right ? 100 * right : in[1]);
    if (size == 1) CALL(Neighbor_alltoall, neighbor_alltoall, out, 1, MPI_INT, out, 1, MPI_INT, line);
    MPI_Dist_graph_create(WORLD, 1, &left, INTS(2), INTS(rank, rank), INTS(5, 6), MPI_INFO_NULL, 0, &graph);
    MPI_Dist_graph_neighbors(graph, 2, out, out + 2, 2, out + 4, out + 6);
    HOLDS(out, left, left, 5, 6, right, right, 5, 6);
    CALL(Neighbor_allgather, neighbor_allgather, in, 1, MPI_INT, out, 1, MPI_INT, graph);
    HOLDS(out, 100 * left, 100 * left);
    MPI_Comm_free(&line), MPI_Comm_free(&graph);
}

/* An operator with a large frame, on operands that lie as far apart as a program's data and its stack. */
static MPI_Aint places[2];
static void add_far(void *first, void *second, int *len, MPI_Datatype *type) {
    volatile char frame[4 << 20];
    frame[0] = 0;
    EACH(i, 2) *(int *)((char *)second + places[i]) += *(int *)((char *)first + places[i]) + frame[0];
}

static void far_apart(void) {
    int on_stack = 2, flag = 0;
    MPI_Op op;
    MPI_Datatype both;
    out[0] = 1;
    MPI_Get_address(out, places), MPI_Get_address(&on_stack, places + 1);
    MPI_Type_create_hindexed_block(2, 1, places, MPI_INT, &both);
    MPI_Op_create(add_far, 1, &op);
    MPI_Iallreduce(MPI_IN_PLACE, MPI_BOTTOM, 1, committed(&both), op, WORLD, &request);
    while (!flag) MPI_Test(&request, &flag, IGNORE);
    CHECK(out[0] == size && on_stack == 2 * size);
}

static void persistent_in_any_order(void) {
    MPI_Request requests[2];
    MPI_Allreduce_init(in, out, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, requests);
    MPI_Bcast_init(out + 1, 1, MPI_INT, 0, WORLD, MPI_INFO_NULL, requests + 1);
    EACH(round, 3) {
        in[0] = round, out[1] = round + rank;
        EACH(i, 2) MPI_Start(&requests[(i + rank) % 2]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        HOLDS(out, round * size, round);
    }
    EACH(i, 2) MPI_Request_free(&requests[i]);
}

int main(void) {
    start();
    EACH(i, size) ones[i] = 1, spaced[i] = 2 * (size - 1 - i), bytes[i] = 4 * spaced[i], types[i] = MPI_INT;
    for (form = 0; form < 3; form++) {
        moving(), reducing(), neighbors();
        if (size > 1) between_groups(halves());
    }
    persistent_in_any_order(), far_apart();
    return finish();
}
