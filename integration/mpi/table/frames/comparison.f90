  elemental logical function same_HANDLE(one, other)
    type(MPI_HANDLE), intent(in) :: one, other
    same_HANDLE = one%MPI_VAL == other%MPI_VAL
  end function

  elemental logical function other_HANDLE(one, other)
    type(MPI_HANDLE), intent(in) :: one, other
    other_HANDLE = one%MPI_VAL /= other%MPI_VAL
  end function

