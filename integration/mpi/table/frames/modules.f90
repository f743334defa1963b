! What both modules have.
module rankwise_mpi_types
  use, intrinsic :: iso_c_binding, only: c_int
  implicit none
  private :: c_int

  type, bind(c) :: MPI_Status
    integer(c_int) :: MPI_SOURCE, MPI_TAG, MPI_ERROR
    integer(c_int) :: MPI_internal(5)
  end type

  interface
    subroutine MPI_F_sync_reg(buf)
      !GCC$ ATTRIBUTES NO_ARG_CHECK :: buf
      type(*) :: buf(*)
    end subroutine
  end interface

! handles
contains
  subroutine MPI_Sizeof(x, size, ierror)
    class(*), intent(in) :: x(..)
    integer, intent(out) :: size
    integer, intent(out), optional :: ierror
    size = storage_size(x) / 8
    if (present(ierror)) ierror = 0
  end subroutine

! comparisons
end module

module mpi
  use rankwise_mpi_types
  implicit none
! classic
end module

module mpi_f08
  use, intrinsic :: iso_c_binding, only: c_ptr
  use rankwise_mpi_types
  implicit none
  private :: c_ptr
! typed
end module
