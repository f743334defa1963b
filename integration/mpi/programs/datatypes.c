#include <stddef.h>
#include "check.h"

static int numbers[64], packed[64];

static int *selects(MPI_Datatype type, int count, int ints) {
    int position = 0;
    MPI_Pack(numbers + 16, count, committed(&type), packed, sizeof packed, &position, WORLD);
    CHECK(position == 4 * ints);
    return packed;
}

static int spans(MPI_Datatype type, MPI_Aint start, MPI_Aint extent) {
    MPI_Aint found[2];
    MPI_Type_get_extent(type, found, found + 1);
    return found[0] == start && found[1] == extent;
}

static void shapes(void) {
    MPI_Datatype type, other;
    EACH(i, 64) numbers[i] = i - 16;
    MPI_Type_vector(3, 2, -4, MPI_INT, &type);
    HOLDS(selects(type, 1, 6), 0, 1, -4, -3, -8, -7);
    CHECK(spans(type, -32, 40));
    MPI_Type_indexed(3, INTS(1, 0, 2), INTS(5, 1 << 30, 1), MPI_INT, &type);
    HOLDS(selects(type, 2, 6), 5, 1, 2, 10, 6, 7);
    MPI_Type_create_resized(MPI_INT, 0, -8, &other);
    MPI_Type_contiguous(3, other, &type);
    HOLDS(selects(type, 1, 3), 0, -2, -4);
    MPI_Type_create_subarray(2, INTS(3, 4), INTS(2, 2), INTS(1, 2), MPI_ORDER_FORTRAN, MPI_INT, &type);
    HOLDS(selects(type, 1, 4), 7, 8, 10, 11);
    CHECK(spans(type, 0, 48));
    MPI_Type_create_darray(4, 2, 2, INTS(3, 5), INTS(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC),
                           INTS(MPI_DISTRIBUTE_DFLT_DARG, 2), INTS(2, 2), MPI_ORDER_C, MPI_INT, &type);
    HOLDS(selects(type, 1, 3), 10, 11, 14);
    MPI_Type_create_struct(2, INTS(1, 1), (MPI_Aint[]){0, 8}, (MPI_Datatype[]){MPI_DOUBLE, MPI_CHAR}, &type);
    CHECK(spans(type, 0, 16));
    MPI_Type_create_resized(MPI_INT, -4, 12, &other);
    MPI_Type_struct(2, INTS(1, 1), (MPI_Aint[]){0, 40}, (MPI_Datatype[]){other, MPI_DOUBLE}, &type);
    CHECK(spans(type, -4, 12));
}

static void recipes(void) {
    MPI_Datatype inner, outer, found;
    MPI_Count counts[4], large[3];
    int combiner, ints[3];
    MPI_Type_vector(2, 3, 4, MPI_INT, &inner);
    MPI_Type_create_hvector_c(1LL << 33, 1, 64, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_get_envelope_c(outer, counts, counts + 1, counts + 2, counts + 3, &combiner);
    MPI_Type_get_contents_c(outer, 0, 0, 3, 1, NULL, NULL, large, &found);
    CHECK(combiner == MPI_COMBINER_HVECTOR && counts[2] == 3 && large[0] == 1LL << 33 && large[2] == 64);
    MPI_Type_get_contents(found, 3, 0, 1, ints, NULL, &inner);
    HOLDS(ints, 2, 3, 4);
    char name[MPI_MAX_OBJECT_NAME];
    MPI_Type_get_name(MPI_C_COMPLEX, name, ints);
    CHECK(!strcmp(name, "MPI_C_COMPLEX"));
    MPI_Type_size(outer, ints);
    MPI_Type_size_c(outer, counts);
    CHECK(inner == MPI_INT && ints[0] == MPI_UNDEFINED && counts[0] == 24LL << 33);
}

static void addresses_and_elements(void) {
    int number = rank, count;
    double real = 0.5;
    struct { int number; double real; } got[2];
    MPI_Aint places[2];
    MPI_Datatype absolute, both, types[] = {MPI_INT, MPI_DOUBLE}, two;
    MPI_Status status;
    MPI_Get_address(&number, places);
    MPI_Get_address(&real, places + 1);
    MPI_Type_create_struct(2, INTS(1, 1), places, types, &absolute);
    MPI_Type_create_struct(2, INTS(1, 1), (MPI_Aint[]){0, 8}, types, &both);
    MPI_Type_contiguous(2, both, &two);
    MPI_Sendrecv(MPI_BOTTOM, 1, committed(&absolute), right, 0, got, 1, committed(&two), left, 0, WORLD, &status);
    MPI_Get_elements(&status, two, &count);
    CHECK(got->number == left && got->real == 0.5 && count == 2);
}

static void portable(void) {
    unsigned char bytes[20];
    long number = -2;
    long double real = 1.5;
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &number, 1, MPI_LONG, bytes, 20, &position);
    MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, bytes, 20, &position);
    CHECK(position == 20 && !memcmp(bytes, "\xff\xff\xff\xfe\x3f\xff\x80\0", 8));
    number = real = position = 0;
    MPI_Unpack_external("external32", bytes, 20, &position, &number, 1, MPI_LONG);
    MPI_Unpack_external("external32", bytes, 20, &position, &real, 1, MPI_LONG_DOUBLE);
    CHECK(number == -2 && real == 1.5);
}

int main(void) {
    start();
    shapes(), recipes(), addresses_and_elements(), portable();
    return finish();
}
