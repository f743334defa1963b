! Both modules in one program, with a profiler in each language.
subroutine MPI_Barrier(comm, code)
  integer :: comm, code, barriers_in_fortran
  common /counted/ barriers_in_fortran
  barriers_in_fortran = barriers_in_fortran + 1
  call PMPI_Barrier(comm, code)
end subroutine

subroutine classic(world)
  use mpi
  implicit none
  integer :: world, info, code, len
  integer(MPI_ADDRESS_KIND) :: bound
  character(len=12) :: text
  logical :: found
  call MPI_Barrier(world, code)
  call MPI_Comm_set_name(world, ' all  ', code)
  call MPI_Comm_get_name(world, text, len, code)
  if (text /= ' all' .or. len /= 4) stop 1
  call MPI_Info_create(info, code)
  call MPI_Info_set(info, ' key ', ' a value ', code)
  len = 3
  call MPI_Info_get_string(info, 'key', len, text, found, code)
  if (.not. found .or. text /= 'a v' .or. len /= 7) stop 2
  call MPI_Info_get_string(info, 'other', len, text, found, code)
  if (found .or. text /= 'a v' .or. len /= 7) stop 3
  call MPI_Comm_get_attr(world, MPI_TAG_UB, bound, found, code)
  if (bound /= huge(0)) stop 4
  call MPI_Sizeof([1d0, 2d0], len, code)
  if (len /= 8) stop 5
end subroutine

program modules
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  type(MPI_Comm) :: ring
  type(MPI_Request) :: requests(2)
  type(MPI_Status) :: statuses(2)
  type(MPI_Op) :: op
  type(MPI_Win) :: window
  integer :: rank, ranks, from, to, code, got(2), barriers_in_fortran
  integer(c_int) :: barriers_in_c
  common /counted/ barriers_in_fortran
  common /barriers_in_c/ barriers_in_c
  bind(c) :: /barriers_in_c/
  procedure(MPI_User_function) :: last

  barriers_in_fortran = 0
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call classic(MPI_COMM_WORLD%MPI_VAL)
  call MPI_Barrier(MPI_COMM_WORLD)
  if (barriers_in_fortran /= 1 .or. barriers_in_c /= 1) stop 6
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], [.true.], .false., ring)
  call MPI_Cart_shift(ring, 0, 1, from, to)
  call MPI_Irecv(got, 2_MPI_COUNT_KIND, MPI_INTEGER, from, 1, ring, requests(1))
  call MPI_Isend(rank, 1, MPI_INTEGER, to, 1, ring, requests(2))
  call MPI_Waitall(2, requests, statuses)
  if (got(1) /= from .or. statuses(1)%MPI_SOURCE /= from .or. any(requests /= MPI_REQUEST_NULL)) stop 7
  call MPI_Sendrecv_replace(got, 1, MPI_INTEGER, from, 0, to, 0, ring, MPI_STATUS_IGNORE)
  if (got(1) /= rank .or. MPI_STATUS_IGNORE%MPI_SOURCE /= 0) stop 8
  call MPI_Op_create(last, .false., op)
  call MPI_Allreduce(MPI_IN_PLACE, got, 1, MPI_INTEGER, op, ring)
  if (got(1) /= ranks - 1) stop 9
  call MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN)
  call MPI_Bcast(got, 1, MPI_INTEGER, ranks, ring, code)
  if (code /= MPI_ERR_ROOT) stop 10
  call MPI_Win_create_dynamic(MPI_INFO_NULL, ring, window, code)
  if (code /= MPI_ERR_UNSUPPORTED_OPERATION) stop 11
  call MPI_Finalize()
  if (rank == 0) print '(a)', 'ok'
end program

subroutine last(lower, higher, count, datatype)
  use, intrinsic :: iso_c_binding
  use mpi_f08
  type(c_ptr), value :: lower, higher
  integer :: count
  type(MPI_Datatype) :: datatype
  if (datatype /= MPI_INTEGER .or. count /= 1) stop 12
end subroutine
