! Times every blocking operation through MPI's Fortran interface, for `everything`, whose head gives the method.
!
! usage: operations BYTES SECONDS [OPERATION]
program operations
  use mpi_f08
  implicit none
  character(len=20), parameter :: names(*) = [character(len=20) :: 'barrier', 'duplicate', 'split', 'send_recv', 'broadcast', &
    'scatter', 'gather', 'gatherv', 'allgather', 'allgatherv', 'alltoall', 'alltoallv', 'alltoallw', 'reduce', 'allreduce', &
    'reduce_scatter', 'scan', 'exscan', 'neighbor_allgather', 'neighbor_allgatherv', 'neighbor_alltoall', &
    'neighbor_alltoallv', 'neighbor_alltoallw']
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  type(MPI_Datatype), parameter :: float = MPI_REAL
  character(len=20) :: word
  integer :: rank, ranks, block, whole, which, round, repeats, i
  integer, allocatable :: counts(:), offsets(:), bytes(:)
  integer(MPI_ADDRESS_KIND), allocatable :: addresses(:)
  type(MPI_Datatype), allocatable :: types(:)
  type(MPI_Comm) :: ring, made
  real, allocatable :: in(:), out(:)
  double precision :: seconds, took, best, total

  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  call MPI_Cart_create(world, 1, [ranks], [.true.], .false., ring)
  call get_command_argument(1, word)
  read (word, *) whole
  call get_command_argument(2, word)
  read (word, *) seconds
  call get_command_argument(3, word)
  block = max(whole / 4 / ranks, 1)
  whole = block * ranks
  in = [(rank + mod(i, 7), i = 0, whole - 1)]
  counts = [(block, i = 1, ranks)]
  offsets = [(block * i, i = 0, ranks - 1)]
  bytes = 4 * offsets
  addresses = bytes
  types = [(float, i = 1, ranks)]

  do which = 1, size(names)
    if (word /= '' .and. word /= names(which)) cycle
    out = merge(in, 0.0, names(which) == 'broadcast' .and. rank == 0)
    repeats = 1
    best = huge(best)
    do round = 0, 100
      call MPI_Barrier(world)
      took = MPI_Wtime()
      do i = 1, repeats
        call step()
      end do
      took = MPI_Wtime() - took
      call MPI_Allreduce(MPI_IN_PLACE, took, 1, MPI_DOUBLE_PRECISION, MPI_MAX, world)
      best = min(best, took / repeats)
      if (round > 0 .and. took > seconds / 4) exit
      if (took < seconds / 4) repeats = 3 * repeats
    end do
    total = sum(dble(out)) * (rank + 1)
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, world)
    if (rank == 0) print '(a, " plain ", f0.3, " ", i0)', trim(names(which)), best * 1d6, int(total, 8)
  end do
  call MPI_Finalize()

contains
  ! In the order of `names`.
  subroutine step()
    select case (which)
    case (1); call MPI_Barrier(world)
    case (2); call MPI_Comm_dup(world, made); call MPI_Comm_free(made)
    case (3); call MPI_Comm_split(world, mod(rank, 2), -rank, made); call MPI_Comm_free(made)
    case (4); call MPI_Sendrecv(in, whole, float, mod(rank + 1, ranks), 0, out, whole, float, modulo(rank - 1, ranks), 0, &
                                world, MPI_STATUS_IGNORE)
    case (5); call MPI_Bcast(out, whole, float, 0, world)
    case (6); call MPI_Scatter(in, block, float, out, block, float, 0, world)
    case (7); call MPI_Gather(in, block, float, out, block, float, 0, world)
    case (8); call MPI_Gatherv(in, block, float, out, counts, offsets, float, 0, world)
    case (9); call MPI_Allgather(in, block, float, out, block, float, world)
    case (10); call MPI_Allgatherv(in, block, float, out, counts, offsets, float, world)
    case (11); call MPI_Alltoall(in, block, float, out, block, float, world)
    case (12); call MPI_Alltoallv(in, counts, offsets, float, out, counts, offsets, float, world)
    case (13); call MPI_Alltoallw(in, counts, bytes, types, out, counts, bytes, types, world)
    case (14); call MPI_Reduce(in, out, whole, float, MPI_SUM, 0, world)
    case (15); call MPI_Allreduce(in, out, whole, float, MPI_SUM, world)
    case (16); call MPI_Reduce_scatter_block(in, out, block, float, MPI_SUM, world)
    case (17); call MPI_Scan(in, out, whole, float, MPI_SUM, world)
    case (18); call MPI_Exscan(in, out, whole, float, MPI_SUM, world)
    case (19); call MPI_Neighbor_allgather(in, block, float, out, block, float, ring)
    case (20); call MPI_Neighbor_allgatherv(in, block, float, out, counts, offsets, float, ring)
    case (21); call MPI_Neighbor_alltoall(in, block, float, out, block, float, ring)
    case (22); call MPI_Neighbor_alltoallv(in, counts, offsets, float, out, counts, offsets, float, ring)
    case (23); call MPI_Neighbor_alltoallw(in, counts, addresses, types, out, counts, addresses, types, ring)
    end select
  end subroutine
end program
