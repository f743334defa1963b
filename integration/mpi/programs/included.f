!     mpif.h, in fixed form. The tests compile it for each spelling.
      program included
      implicit none
      include 'mpif.h'
      integer code, rank, ranks, key, kept, got, i, op, pair
      integer numbers(16), ones(16), bytes(16), types(16), unused(1)
      integer status(MPI_STATUS_SIZE), requests(2), copy
      integer(MPI_ADDRESS_KIND) place(1)
      logical found
      double precision half
      external first
      call MPI_INIT(code)
      call MPI_COMM_RANK(MPI_COMM_WORLD, rank, code)
      call MPI_COMM_SIZE(MPI_COMM_WORLD, ranks, code)
      do i = 1, ranks
        numbers(i) = 10 * rank + i
        ones(i) = 1
        bytes(i) = 4 * (i - 1)
        types(i) = MPI_INTEGER
      end do
      call MPI_ALLTOALLW(MPI_IN_PLACE, unused, unused, unused, numbers,
     &  ones, bytes, types, MPI_COMM_WORLD, code)
      if (numbers(ranks) /= 10 * (ranks - 1) + rank + 1) stop 1
      half = 0.5
      call MPI_ALLREDUCE(MPI_IN_PLACE, half, 1, MPI_DOUBLE_PRECISION,
     &  MPI_SUM, MPI_COMM_WORLD, code)
      if (half /= 0.5 * ranks .or. MPI_WTICK() > 1) stop 2
      call MPI_OP_CREATE(first, .false., op, code)
      call MPI_ALLREDUCE(rank + 5, got, 1, MPI_INTEGER, op,
     &  MPI_COMM_WORLD, code)
      if (got /= 5) stop 3
      call MPI_GET_ADDRESS(numbers, place(1), code)
      call MPI_TYPE_CREATE_STRUCT(1, ones, place, types, pair, code)
      call MPI_TYPE_COMMIT(pair, code)
      requests(1) = MPI_REQUEST_NULL
      call MPI_IRECV(MPI_BOTTOM, 1, pair, 0, 3, MPI_COMM_SELF,
     &  requests(2), code)
      call MPI_SEND(77, 1, MPI_INTEGER, 0, 3, MPI_COMM_SELF, code)
      call MPI_WAITANY(2, requests, i, status, code)
      call MPI_F_SYNC_REG(numbers)
      if (i /= 2 .or. status(MPI_TAG) /= 3 .or. numbers(1) /= 77) stop 4
      if (requests(2) /= MPI_REQUEST_NULL) stop 5
      call MPI_KEYVAL_CREATE(MPI_DUP_FN, MPI_NULL_DELETE_FN, key, 0,
     &  code)
      call MPI_ATTR_PUT(MPI_COMM_WORLD, key, -9, code)
      call MPI_COMM_DUP(MPI_COMM_WORLD, copy, code)
      call MPI_ATTR_GET(copy, key, kept, found, code)
      if (.not. found .or. kept /= -9) stop 6
      call MPI_FINALIZE(code)
      if (rank == 0) print '(a)', 'ok'
      end

      subroutine first(lower, higher, count, datatype)
      include 'mpif.h'
      integer count, lower(count), higher(count), datatype
      if (datatype /= MPI_INTEGER) stop 7
      higher = lower
      end
