#include "check.h"

static void modes(void) {
    static char room[4 * (MPI_BSEND_OVERHEAD + sizeof(int))];
    int got[4], count;
    MPI_Request requests[4];
    MPI_Status statuses[4];
    MPI_Buffer_attach(room, sizeof room);
    EACH(i, 4) MPI_Irecv(&got[i], 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &requests[i]);
    MPI_Barrier(WORLD);
    MPI_Send(INTS(10), 1, MPI_INT, right, 0, WORLD);
    MPI_Ssend(INTS(11), 1, MPI_INT, right, 1, WORLD);
    MPI_Rsend(INTS(12), 1, MPI_INT, right, 2, WORLD);
    MPI_Bsend_c(INTS(13), 1, MPI_INT, right, 3, WORLD);
    MPI_Waitall(4, requests, statuses);
    HOLDS(got, 10, 11, 12, 13);
    EACH(i, 4) CHECK(statuses[i].MPI_SOURCE == left && statuses[i].MPI_TAG == i && requests[i] == MPI_REQUEST_NULL);
    void *detached;
    MPI_Buffer_detach(&detached, &count);
    CHECK(detached == room && count == sizeof room);
    got[0] = rank;
    MPI_Sendrecv_replace(got, 1, MPI_INT, right, 0, left, 0, WORLD, statuses);
    CHECK(got[0] == left);
    MPI_Recv(NULL, 0, MPI_DATATYPE_NULL, MPI_PROC_NULL, 0, WORLD, statuses);
    CHECK(statuses->MPI_SOURCE == MPI_PROC_NULL && statuses->MPI_TAG == MPI_ANY_TAG);
}

static void a_full_buffer(void) {
    enum { LEN = 100000 };
    static char room[LEN + MPI_BSEND_OVERHEAD], data[LEN];
    MPI_Comm alone;
    MPI_Comm_dup(MPI_COMM_SELF, &alone);
    MPI_Comm_set_errhandler(alone, MPI_ERRORS_RETURN);
    FAILS(BUFFER, MPI_Bsend(data, 1, MPI_BYTE, 0, 0, alone));
    MPI_Comm_attach_buffer(alone, room, sizeof room);
    EACH(round, 3) {
        CHECK(!MPI_Bsend(data, LEN, MPI_BYTE, 0, 0, alone));
        if (round == 0 && size == 1) FAILS(BUFFER, MPI_Bsend(data, LEN, MPI_BYTE, 0, 0, alone));
        MPI_Recv(data, LEN, MPI_BYTE, 0, 0, alone, IGNORE);
    }
    MPI_Comm_free(&alone);
}

static void probes(void) {
    int got[3], flag, count;
    MPI_Message message;
    MPI_Status status;
    MPI_Send(INTS(1, 2, 3), 3, MPI_INT, right, 5, WORLD);
    MPI_Probe(MPI_ANY_SOURCE, 5, WORLD, &status);
    MPI_Get_count(&status, MPI_DOUBLE, &count);
    CHECK(count == MPI_UNDEFINED && status.MPI_SOURCE == left);
    MPI_Improbe(left, 5, WORLD, &flag, &message, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(flag && count == 3);
    MPI_Iprobe(left, 5, WORLD, &flag, IGNORE);
    CHECK(!flag);
    MPI_Mrecv(got, 3, MPI_INT, &message, IGNORE);
    HOLDS(got, 1, 2, 3);
    CHECK(message == MPI_MESSAGE_NULL);
}

static void persistent_and_cancelled(void) {
    int sent, got, index, flag;
    MPI_Request requests[2];
    MPI_Status status;
    MPI_Recv_init(&got, 1, MPI_INT, left, 6, WORLD, &requests[0]);
    MPI_Ssend_init(&sent, 1, MPI_INT, right, 6, WORLD, &requests[1]);
    for (sent = 0; sent < 200; sent++) {
        MPI_Startall(2, requests);
        /* Once the synchronous send has ended, a single look finds its receive ended too. */
        MPI_Wait(&requests[1], IGNORE);
        MPI_Barrier(WORLD);
        MPI_Request_get_status(requests[0], &flag, IGNORE);
        CHECK(flag);
        MPI_Waitany(2, requests, &index, IGNORE);
        CHECK(index == 0 && got == sent);
    }
    MPI_Waitany(2, requests, &index, IGNORE);
    CHECK(index == MPI_UNDEFINED);
    MPI_Start(requests);
    MPI_Cancel(requests);
    MPI_Wait(requests, &status);
    MPI_Test_cancelled(&status, &flag);
    CHECK(flag);
    MPI_Barrier(WORLD);
    /* A receive goes on when its request is freed. */
    MPI_Start(requests);
    MPI_Request_free(requests);
    MPI_Start(&requests[1]);
    MPI_Wait(&requests[1], IGNORE);
    MPI_Request_free(&requests[1]);
    MPI_Barrier(WORLD);
    CHECK(got == 200);
}

static int query(void *calls, MPI_Status *status) { return ++*(int *)calls, MPI_Status_set_elements(status, MPI_INT, 5); }
static int release(void *calls) { return *(int *)calls += 10, MPI_SUCCESS; }
static int cancel(void *calls, int complete) { return *(int *)calls += 100 * !complete, MPI_SUCCESS; }

static void generalized(void) {
    int calls = 0, flag, count;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, release, cancel, &calls, &request);
    MPI_Test(&request, &flag, IGNORE);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(!flag && calls == 111 && count == 5);
}

/* Programs build their own collectives. Every rank must get its part, for each root and count. */
static void scatter_by_messages(void) {
    EACH(root, size) EACH(count, 3) {
        int all[3 * MOST], mine[3] = {-1, -1, -1};
        EACH(i, count * size) all[i] = 100 * rank + i;
        if (rank == root) {
            EACH(to, size) if (to != root) MPI_Send(all + to * count, count, MPI_INT, to, 9, WORLD);
            memcpy(mine, all + root * count, count * sizeof *mine);
        } else {
            MPI_Recv(mine, count, MPI_INT, root, 9, WORLD, IGNORE);
        }
        EACH(i, 3) CHECK(mine[i] == (i < count ? 100 * root + rank * count + i : -1));
    }
}

int main(void) {
    start();
    modes(), a_full_buffer(), probes(), persistent_and_cancelled(), generalized(), scatter_by_messages();
    return finish();
}
