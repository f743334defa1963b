#include <pthread.h>
#include "check.h"

static void groups_and_communicators(void) {
    MPI_Group all, reversed;
    MPI_Comm made, merged;
    int found;
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{size - 1, 0, -1}}, &reversed);
    EACH(round, 2) {
        if (round) MPI_Comm_create_group(WORLD, reversed, 1, &made);
        else MPI_Comm_create_from_group(reversed, "mine", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
        MPI_Allreduce(INTS(1), &found, 1, MPI_INT, MPI_SUM, made);
        CHECK(found == size);
        MPI_Comm_compare(WORLD, made, &found);
        CHECK(found == (size > 1 ? MPI_SIMILAR : MPI_CONGRUENT));
        MPI_Comm_free(&made);
    }
    CHECK(MPI_Group_f2c(MPI_Group_c2f(all)) == all);
    MPI_Info info;
    MPI_Info_create(&info), MPI_Info_set(info, "mpi_hw_resource_type", "machine");
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_HW_GUIDED, 0, info, &made);
    MPI_Comm_size(made, &found);
    CHECK(found == size);
    if (size == 1) return;
    MPI_Intercomm_merge(halves(), rank % 2 == 0, &merged);
    MPI_Comm_rank(merged, &found);
    CHECK(found == rank / 2 + (rank % 2 ? 0 : size / 2));
}

static int deleted;
static int forget(MPI_Comm comm, int key, void *value, void *state) {
    deleted = 10 * deleted + (int)(MPI_Aint)value;
    return MPI_Comm_free_keyval(&key);
}

static void attributes(void) {
    MPI_Comm one, other;
    int keys[2], flag, *bound;
    MPI_Comm_dup(WORLD, &one);
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, forget, keys, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, forget, keys + 1, NULL);
    EACH(i, 2) MPI_Comm_set_attr(one, keys[i], (void *)(MPI_Aint)(i + 1));
    MPI_Comm_dup(one, &other);
    /* A key lives as long as it has values, however often it is freed. */
    MPI_Comm_free(&one), MPI_Comm_free(&other);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    CHECK(deleted == 211 && flag && *bound >= 32767);
}

static int keys_of_environment(void) {
    MPI_Info info;
    int keys;
    MPI_Info_create_env(0, NULL, &info);
    MPI_Info_get_nkeys(info, &keys);
    return keys;
}

static void infos_and_codes(void) {
    MPI_Info info;
    char text[MPI_MAX_ERROR_STRING];
    int room = 4, flag, class, code;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "a value");
    MPI_Info_get_string(info, "key", &room, text, &flag);
    CHECK(flag && room == 8 && !strcmp(text, "a v"));
    MPI_Add_error_class(&class), MPI_Add_error_code(class, &code), MPI_Add_error_string(code, "mine");
    MPI_Error_string(code, text, &room), MPI_Error_class(code, &flag);
    CHECK(flag == class && class > MPI_ERR_LASTCODE && !strcmp(text, "mine"));
}

static void *talk(void *comm) {
    EACH(i, 200) {
        int got;
        MPI_Sendrecv(&i, 1, MPI_INT, right, 0, &got, 1, MPI_INT, left, 0, *(MPI_Comm *)comm, IGNORE);
        MPI_Allreduce(MPI_IN_PLACE, &got, 1, MPI_INT, MPI_SUM, *(MPI_Comm *)comm);
        CHECK(got == i * size);
    }
    return NULL;
}

static void threads(void) {
    pthread_t threads[3];
    MPI_Comm comms[3];
    EACH(i, 3) MPI_Comm_dup(WORLD, &comms[i]), pthread_create(&threads[i], NULL, talk, &comms[i]);
    EACH(i, 3) pthread_join(threads[i], NULL);
}

int main(void) {
    int provided, keys = keys_of_environment();
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    start();
    CHECK(provided == MPI_THREAD_MULTIPLE && keys == keys_of_environment());
    groups_and_communicators(), attributes(), infos_and_codes(), threads();
    return finish();
}
