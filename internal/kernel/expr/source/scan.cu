// Scans the lines of [OUTER, LENGTH, INNER]. In each turn, each lane of a line's team takes ITEMS elements in a row.

#ifdef ANY_SIZE  // JOBS comes with the launch.
constexpr bool PACKED = false;
#else
constexpr Index JOBS = Index(OUTER) * INNER;
constexpr bool PACKED = INNER == 1 && LENGTH % ITEMS == 0;
#endif

// element returns where a line's i'th element is, in the order of the scan.
DEVICE Index element(Index job, Index i) { return (job / INNER * LENGTH + (REVERSE ? LENGTH - 1 - i : i)) * INNER + job % INNER; }

DEVICE bool inside(Index job, Index i) { return job < JOBS && i < Index(LENGTH); }

DEVICE void read_items(const T* x, Index job, Index first, Total (&items)[ITEMS]) {
  UNROLL for (int k = 0; k < ITEMS; k++) items[k] = Total::identity();
  if constexpr (PACKED) {
    if (!inside(job, first)) return;
    auto pack = load<ITEMS>(x + element(job, first + (REVERSE ? ITEMS - 1 : 0)));
    UNROLL for (int k = 0; k < ITEMS; k++) items[k] = {widen(pack[REVERSE ? ITEMS - 1 - k : k])};
  } else {
    UNROLL for (int k = 0; k < ITEMS; k++) {
      if (inside(job, first + k)) items[k] = {widen(x[element(job, first + k)])};
    }
  }
}

DEVICE void write_items(T* y, Index job, Index first, const Total (&items)[ITEMS]) {
  if constexpr (PACKED) {
    Pack<Wide<T>, ITEMS> pack;
    UNROLL for (int k = 0; k < ITEMS; k++) pack[REVERSE ? ITEMS - 1 - k : k] = items[k].result();
    if (inside(job, first)) store(y + element(job, first + (REVERSE ? ITEMS - 1 : 0)), narrow<T>(pack));
  } else {
    UNROLL for (int k = 0; k < ITEMS; k++) {
      if (inside(job, first + k)) y[element(job, first + k)] = narrow<T>(items[k].result());
    }
  }
}

// advance returns carry plus what the earlier lanes have, and adds to carry what all have. The whole block must call it.
DEVICE Total advance(Total& carry, Total x) {
  __shared__ Total posted[THREADS];
  u32 lane = team_lane();
  posted[threadIdx.x] = x;
  __syncthreads();
  UNROLL for (u32 back = 1; back < LANES; back *= 2) {
    if (lane >= back) x = posted[threadIdx.x - back * STRIDE] + x;
    __syncthreads();
    posted[threadIdx.x] = x;
    __syncthreads();
  }
  Total before = lane > 0 ? carry + posted[threadIdx.x - STRIDE] : carry;
  carry = carry + posted[threadIdx.x + (LANES - 1 - lane) * STRIDE];
  __syncthreads();
  return before;
}

DEVICE void scan_slice(const T* x, T* y, Total carry) {
  Index job = team_job(), begin = team_slice() * Index(SPAN), end = minimum(Index(begin + SPAN), Index(LENGTH));
  for (Index turn = begin; turn < end; turn += LANES * ITEMS) {
    Index first = turn + team_lane() * ITEMS;
    Total items[ITEMS], sum = Total::identity();
    read_items(x, job, first, items);
    UNROLL for (int k = 0; k < ITEMS; k++) {
      Total next = sum + items[k];
      items[k] = EXCLUSIVE ? sum : next;
      sum = next;
    }
    Total before = advance(carry, sum);
    UNROLL for (int k = 0; k < ITEMS; k++) items[k] = before + items[k];
    write_items(y, job, first, items);
  }
}

KERNEL(THREADS) scan([[maybe_unused]] const T* x, [[maybe_unused]] T* y) {
  if constexpr (SLICES == 1) scan_slice(x, y, Total::identity());
}

KERNEL(THREADS) total_slices(const T* x, T*, Total* totals) {
  Index job = team_job(), begin = team_slice() * Index(SPAN);
  Total sum = Total::identity();
  for (Index first = begin + team_lane() * ITEMS; first < begin + SPAN; first += LANES * ITEMS) {
    Total items[ITEMS];
    read_items(x, job, first, items);
    UNROLL for (int k = 0; k < ITEMS; k++) sum = sum + items[k];
  }
  sum = team_total(sum);
  if (job < JOBS && team_lane() == 0) totals[team_slice() * JOBS + job] = sum;
}

KERNEL(THREADS) scan_slices([[maybe_unused]] const T* x, [[maybe_unused]] T* y, [[maybe_unused]] const Total* totals) {
  if constexpr (SLICES > 1) {
    Total carry = Total::identity();
    for (Index slice = team_lane(); slice < team_slice() && team_job() < JOBS; slice += LANES) {
      carry = carry + totals[slice * JOBS + team_job()];
    }
    scan_slice(x, y, team_total(carry));
  }
}
