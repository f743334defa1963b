! Writes its reason to a file, and aborts. It is compiled with wider reals.
program aborted
  implicit none
  include 'mpif.h'
  integer :: code
  character(len=4096) :: path
  call MPI_Init(code)
  call get_command_argument(1, path)
  open (10, file=path)
  write (10, '(es7.1)') MPI_Wtick()
  call MPI_Abort(MPI_COMM_WORLD, 3, code)
end program
