  type, bind(c) :: MPI_HANDLE
    integer(c_int) :: MPI_VAL
  end type
  interface operator(==)
    module procedure same_HANDLE
  end interface
  interface operator(/=)
    module procedure other_HANDLE
  end interface
  private :: same_HANDLE, other_HANDLE

