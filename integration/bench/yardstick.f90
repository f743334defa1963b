! The yardstick's back-to-back method in Fortran, for a few of its operations.
!
! usage: yardstick -c pingpong|barrier|bcast|alltoallw|allreduce BYTES[,BYTES...] REPEATS[,REPEATS...]
program yardstick
  use mpi
  implicit none
  character(len=200) :: method, operation, list
  integer :: sizes(20) = 0, repeats(20) = 0, rank, ranks, block, count, case, code, i
  integer, allocatable :: counts(:), offsets(:), types(:)
  real, allocatable :: input(:), output(:)
  double precision :: took

  call MPI_Init(code)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, code)
  call get_command_argument(1, method)
  if (method /= '-c') error stop 'only -c is there in Fortran'
  call get_command_argument(2, operation)
  call read_list(3, sizes)
  call read_list(4, repeats)
  do case = 2, size(repeats)
    if (repeats(case) == 0) repeats(case) = repeats(case - 1)
  end do

  do case = 1, size(sizes)
    if (sizes(case) == 0) exit
    block = max(sizes(case) / 4 / ranks, 1)
    count = block * ranks
    input = [(1, i = 1, count)]
    output = 0 * input
    counts = [(block, i = 1, ranks)]
    offsets = [(4 * block * i, i = 0, ranks - 1)]
    types = [(MPI_REAL, i = 1, ranks)]
    call run(repeats(case) / 10 + 2)
    call MPI_Barrier(MPI_COMM_WORLD, code)
    took = MPI_Wtime()
    call run(repeats(case))
    took = (MPI_Wtime() - took) / repeats(case)
    call MPI_Allreduce(MPI_IN_PLACE, took, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD, code)
    if (rank == 1 .and. operation /= 'barrier') then
      if (any(output /= merge(ranks, 1, operation == 'allreduce'))) error stop 'wrong result'
    end if
    if (rank == 0) print '(a, " ranks=", i0, " bytes=", i0, " us=", f0.2)', trim(operation), ranks, 4 * count, took * 1d6
  end do
  call MPI_Finalize(code)

contains
  subroutine read_list(position, numbers)
    integer :: position, numbers(:)
    call get_command_argument(position, list)
    list = trim(list) // '/'
    read (list, *) numbers
  end subroutine

  subroutine run(times)
    integer :: times, time
    select case (operation)
    case ('pingpong')
      do time = 1, times
        if (rank == 0) call MPI_Send(input, count, MPI_REAL, 1, 0, MPI_COMM_WORLD, code)
        if (rank < 2) call MPI_Recv(output, count, MPI_REAL, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, code)
        if (rank == 1) call MPI_Send(input, count, MPI_REAL, 0, 0, MPI_COMM_WORLD, code)
      end do
    case ('barrier')
      do time = 1, times
        call MPI_Barrier(MPI_COMM_WORLD, code)
      end do
    case ('bcast')
      if (rank == 0) output = input
      do time = 1, times
        call MPI_Bcast(output, count, MPI_REAL, 0, MPI_COMM_WORLD, code)
      end do
    case ('alltoallw')
      do time = 1, times
        call MPI_Alltoallw(input, counts, offsets, types, output, counts, offsets, types, MPI_COMM_WORLD, code)
      end do
    case ('allreduce')
      do time = 1, times
        call MPI_Allreduce(input, output, count, MPI_REAL, MPI_SUM, MPI_COMM_WORLD, code)
      end do
    case default
      error stop 'that operation is not there in Fortran'
    end select
  end subroutine
end program
