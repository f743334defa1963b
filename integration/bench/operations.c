// Times every operation through MPI's C interface, for `everything`, whose head gives the method.
//
// usage: operations BYTES SECONDS [OPERATION]
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PLAIN, STARTED, PERSISTENT, LAYOUT, INTER, INTERFACES };
static const char *interfaces[] = {"plain", "started", "persistent", "layout", "inter"};

static int rank, size, interface, block, whole, root, *counts, *offsets, *bytes;
static float *in, *out;
static MPI_Aint *addresses;
static MPI_Datatype type, *types;
static MPI_Comm comm;
static MPI_Request requests[2];

// Persistent collectives came with MPI 4.0, whose version Open MPI 5.0 does not claim although it has them.
#define COLLECTIVE(name, Name, lower, ...) \
    static void name(int is_first) { \
        if (interface == PERSISTENT && is_first) MPI_##Name##_init(__VA_ARGS__, comm, MPI_INFO_NULL, requests); \
        if (interface == PERSISTENT) MPI_Start(requests); \
        else if (interface == STARTED) MPI_I##lower(__VA_ARGS__, comm, requests); \
        else MPI_##Name(__VA_ARGS__, comm); \
        if (interface == PERSISTENT || interface == STARTED) MPI_Wait(requests, MPI_STATUS_IGNORE); \
    }
#define BLOCKS in, block, type, out, block, type
#define LISTS in, counts, offsets, type, out, counts, offsets, type
COLLECTIVE(broadcast, Bcast, bcast, out, whole, type, root)
COLLECTIVE(scatter, Scatter, scatter, BLOCKS, root)
COLLECTIVE(gather, Gather, gather, BLOCKS, root)
COLLECTIVE(gatherv, Gatherv, gatherv, in, block, type, out, counts, offsets, type, root)
COLLECTIVE(allgather, Allgather, allgather, BLOCKS)
COLLECTIVE(allgatherv, Allgatherv, allgatherv, in, block, type, out, counts, offsets, type)
COLLECTIVE(alltoall, Alltoall, alltoall, BLOCKS)
COLLECTIVE(alltoallv, Alltoallv, alltoallv, LISTS)
COLLECTIVE(alltoallw, Alltoallw, alltoallw, in, counts, bytes, types, out, counts, bytes, types)
COLLECTIVE(reduce, Reduce, reduce, in, out, whole, type, MPI_SUM, root)
COLLECTIVE(allreduce, Allreduce, allreduce, in, out, whole, type, MPI_SUM)
COLLECTIVE(reduce_scatter, Reduce_scatter_block, reduce_scatter_block, in, out, block, type, MPI_SUM)
COLLECTIVE(scan, Scan, scan, in, out, whole, type, MPI_SUM)
COLLECTIVE(exscan, Exscan, exscan, in, out, whole, type, MPI_SUM)
COLLECTIVE(neighbor_allgather, Neighbor_allgather, neighbor_allgather, BLOCKS)
COLLECTIVE(neighbor_allgatherv, Neighbor_allgatherv, neighbor_allgatherv, in, block, type, out, counts, offsets, type)
COLLECTIVE(neighbor_alltoall, Neighbor_alltoall, neighbor_alltoall, BLOCKS)
COLLECTIVE(neighbor_alltoallv, Neighbor_alltoallv, neighbor_alltoallv, LISTS)
COLLECTIVE(neighbor_alltoallw, Neighbor_alltoallw, neighbor_alltoallw, in, counts, addresses, types, out, counts, addresses, types)

static void send_recv(int is_first) {
    int next = (rank + 1) % size, before = (rank + size - 1) % size;
    if (interface == PERSISTENT && is_first)
        MPI_Recv_init(out, whole, type, before, 0, comm, requests), MPI_Send_init(in, whole, type, next, 0, comm, requests + 1);
    if (interface == PERSISTENT) MPI_Startall(2, requests);
    else if (interface == STARTED)
        MPI_Irecv(out, whole, type, before, 0, comm, requests), MPI_Isend(in, whole, type, next, 0, comm, requests + 1);
    else MPI_Sendrecv(in, whole, type, next, 0, out, whole, type, before, 0, comm, MPI_STATUS_IGNORE);
    if (interface == PERSISTENT || interface == STARTED) MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
}

static void barrier(int is_first) {
    if (interface == PLAIN) MPI_Barrier(comm);
    else MPI_Ibarrier(comm, requests), MPI_Wait(requests, MPI_STATUS_IGNORE);
}

static void duplicate(int is_first) {
    MPI_Comm made;
    MPI_Comm_dup(comm, &made), MPI_Comm_free(&made);
}

static void split(int is_first) {
    MPI_Comm made;
    MPI_Comm_split(comm, rank % 2, -rank, &made), MPI_Comm_free(&made);
}

// Which interfaces each has. MPI's own operators take no layouts.
#define ALL ((1 << INTERFACES) - 1)
#define BUT(interface) (ALL & ~(1 << interface))
#define CASE(name, has) {#name, name, has}
static const struct operation {
    const char *name;
    void (*step)(int is_first);
    int has;
} operations[] = {
    CASE(barrier, 1 << PLAIN | 1 << STARTED), CASE(duplicate, 1 << PLAIN), CASE(split, 1 << PLAIN), CASE(send_recv, BUT(INTER)),
    CASE(broadcast, ALL), CASE(scatter, ALL), CASE(gather, ALL), CASE(gatherv, ALL), CASE(allgather, ALL), CASE(allgatherv, ALL),
    CASE(alltoall, ALL), CASE(alltoallv, ALL), CASE(alltoallw, ALL), CASE(reduce, BUT(LAYOUT)), CASE(allreduce, BUT(LAYOUT)),
    CASE(reduce_scatter, BUT(LAYOUT)), CASE(scan, BUT(LAYOUT) & BUT(INTER)), CASE(exscan, BUT(LAYOUT) & BUT(INTER)),
    CASE(neighbor_allgather, BUT(INTER)), CASE(neighbor_allgatherv, BUT(INTER)), CASE(neighbor_alltoall, BUT(INTER)),
    CASE(neighbor_alltoallv, BUT(INTER)), CASE(neighbor_alltoallw, BUT(INTER)), {0},
};

static double over_all(double value, MPI_Op op) {
    MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, op, MPI_COMM_WORLD);
    return value;
}

static void measure(const struct operation *operation, double seconds) {
    int stride = interface == LAYOUT ? 2 : 1, repeats = 1, is_first = 1;
    long room = (long)block * size;
    for (int r = 0; r < size; r++)
        counts[r] = block, offsets[r] = r * block, addresses[r] = bytes[r] = 4 * stride * r * block, types[r] = type;
    memset(out, 0, 8 * room);
    for (long i = 0; i < room; i++) in[stride * i] = rank + i % 7;
    if (operation->step == broadcast && rank == 0)
        for (long i = 0; i < whole; i++) out[stride * i] = in[stride * i];
    double best = 1e9, total = 0;
    for (int round = 0;; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int r = 0; r < repeats && comm != MPI_COMM_NULL; r++) operation->step(is_first), is_first = 0;
        double took = over_all(MPI_Wtime() - start, MPI_MAX);
        if (took / repeats < best) best = took / repeats;
        if (round > 0 && took > seconds / 4) break;
        if (took < seconds / 4) repeats *= 3;
    }
    for (int r = 0; r < 2; r++)
        if (requests[r] != MPI_REQUEST_NULL) MPI_Request_free(requests + r);
    // Rank 0 has no result of these, and an implementation may use its buffer.
    int is_undefined = (operation->step == exscan && rank == 0) || (operation->step == reduce && rank > 0) ||
                       (operation->step == broadcast && rank == 0 && interface == INTER);
    long len = operation->step == reduce_scatter ? block : room;
    for (long i = 0; i < len && !is_undefined; i++) total += out[stride * i];
    total = over_all(total * (rank + 1), MPI_SUM);
    if (rank == 0) printf("%s %s %.3f %.0f\n", operation->name, interfaces[interface], best * 1e6, total);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank), MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (argc < 3) fputs("usage: operations BYTES SECONDS [OPERATION]\n", stderr), MPI_Abort(MPI_COMM_WORLD, 2);
    block = atol(argv[1]) / 4 / size > 0 ? atol(argv[1]) / 4 / size : 1;
    in = calloc(2L * block * size, 4), out = calloc(2L * block * size, 4);
    counts = calloc(size, 4), offsets = calloc(size, 4), bytes = calloc(size, 4);
    addresses = calloc(size, sizeof *addresses), types = calloc(size, sizeof *types);
    requests[0] = requests[1] = MPI_REQUEST_NULL;

    int half = size / 2;
    MPI_Comm ring, side, inter = MPI_COMM_NULL;
    MPI_Datatype every_other;
    MPI_Type_create_resized(MPI_FLOAT, 0, 8, &every_other), MPI_Type_commit(&every_other);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Comm_split(MPI_COMM_WORLD, rank / half, 0, &side);
    if (rank < 2 * half) MPI_Intercomm_create(side, 0, MPI_COMM_WORLD, rank < half ? half : 0, 1, &inter);

    for (const struct operation *operation = operations; operation->name; operation++)
        for (interface = 0; interface < INTERFACES; interface++) {
            if (!(operation->has >> interface & 1) || (argc > 3 && strcmp(argv[3], operation->name))) continue;
            comm = interface == INTER ? inter : strstr(operation->name, "neighbor") ? ring : MPI_COMM_WORLD;
            type = interface == LAYOUT ? every_other : MPI_FLOAT;
            whole = block * (interface == INTER ? half : size);
            root = interface != INTER || rank >= half ? 0 : rank == 0 ? MPI_ROOT : MPI_PROC_NULL;
            measure(operation, atof(argv[2]));
        }
    MPI_Finalize();
}
