/* The procedures of the Fortran library. They call the C library, so a profiler for C sees them too. */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#define ALIAS(name, target) extern __typeof__(target) name __attribute__((alias(#target)));
#define SPELLINGS(lower, upper) ALIAS(lower, lower##_) ALIAS(lower##__, lower##_) ALIAS(upper, lower##_)

/* The common blocks that hold the sentinels. */
extern char rankwise_bottom[], rankwise_in_place[], rankwise_buffer_automatic[], rankwise_unweighted[],
    rankwise_weights_empty[], rankwise_status_ignore[], rankwise_statuses_ignore[];

struct partners {
    int peers, indegree, outdegree;
};
struct partners rankwise_fortran_partners(MPI_Fint comm);

static void *buffer_of(void *given) {
    if (given == rankwise_bottom) return MPI_BOTTOM;
    if (given == rankwise_in_place) return MPI_IN_PLACE;
    return given == rankwise_buffer_automatic ? MPI_BUFFER_AUTOMATIC : given;
}

static int *weights_of(void *given) {
    if (given == rankwise_unweighted) return MPI_UNWEIGHTED;
    return given == rankwise_weights_empty ? MPI_WEIGHTS_EMPTY : given;
}

static MPI_Status *status_of(void *given) {
    return given == rankwise_status_ignore || given == rankwise_statuses_ignore ? MPI_STATUS_IGNORE : given;
}

/* Without memory this and `trim` give null, which the C library refuses. */
static void *widen(const MPI_Fint *numbers, MPI_Count count) {
    intptr_t *handles = count > 0 ? calloc(count, sizeof *handles) : NULL;
    for (MPI_Count i = 0; handles && i < count; i++) handles[i] = numbers[i];
    return handles;
}

static void narrow(MPI_Fint *numbers, const intptr_t *handles, MPI_Count count) {
    for (MPI_Count i = 0; handles && i < count; i++) numbers[i] = handles[i];
}

static void count_from_one(MPI_Fint *indices, int count) {
    for (int i = 0; i < count; i++) indices[i] += indices[i] != MPI_UNDEFINED;
}

static char *trim(const char *text, size_t len, int at_both_ends) {
    while (len > 0 && text[len - 1] == ' ') len--;
    while (at_both_ends && len > 0 && *text == ' ') text++, len--;
    return strndup(text, len);
}

/* Room for the longest text. It starts as the caller's, which stays so if the call writes none. */
#define TEXT(name, text, len) \
    char name[MPI_MAX_LIBRARY_VERSION_STRING] = ""; \
    strncat(name, text, len < sizeof name ? len : sizeof name - 1)

static void pad(char *text, size_t len, const char *written) {
    memset(text, ' ', len);
    memcpy(text, written, strnlen(written, len));
}

/* The predefined callbacks of attributes. */
#define COPY_AS(kind) \
    (void *owner, void *key, void *state, kind *in, kind *out, MPI_Fint *flag, MPI_Fint *ierror) { \
        *out = *in, *flag = 1, *ierror = MPI_SUCCESS; \
    }
#define COPY_NOTHING \
    (void *owner, void *key, void *state, void *in, void *out, MPI_Fint *flag, MPI_Fint *ierror) { \
        *flag = 0, *ierror = MPI_SUCCESS; \
    }
#define DELETE_NOTHING \
    (void *owner, void *key, void *value, void *state, MPI_Fint *ierror) { *ierror = MPI_SUCCESS; }

/* It works by being out of the compiler's sight. */
void mpi_f_sync_reg_(void *buffer) {}
SPELLINGS(mpi_f_sync_reg, MPI_F_SYNC_REG)
ALIAS(pmpi_f_sync_reg_, mpi_f_sync_reg_)
SPELLINGS(pmpi_f_sync_reg, PMPI_F_SYNC_REG)

