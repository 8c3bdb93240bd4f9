// Walks ROWS rows of LENGTH points. With ACROSS the index space is [LENGTH, ROWS], and a job is a pack of rows.
// Otherwise it is [ROWS, LENGTH], and a job is one row, which its team reads by packs. With ONE_TURN a thread
// has at most REPEATS packs, which it loads once for all passes.

// Unless it is told how many blocks should be resident, ptxas delays loads to save registers.
#if defined(__CUDA_ARCH__) && !defined(ANY_SIZE)
#define REDUCTION_KERNEL extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT)
#else
#define REDUCTION_KERNEL KERNEL(THREADS)
#endif

#ifdef ANY_SIZE  // PACK is 1.
#define JOBS ROWS
#define STEPS LENGTH
constexpr bool EVEN = false, TAIL = false;
#else
constexpr Index JOBS = ROWS / WIDTH, STEPS = ACROSS ? LENGTH : LENGTH / PACK;
constexpr bool EVEN = STEPS % (LANES * REPEATS) == 0, TAIL = !ACROSS && LENGTH % PACK != 0;
#endif

DEVICE Point point(Index job, Index step) {
  return {ACROSS ? Index(step * ROWS + job * PACK) : Index(job * LENGTH + step * PACK)};
}

template <class P> DEVICE void revisit(const Operands& o, Totals& t, Stop* stops) {
  UNROLL for (int r = 0; r < REPEATS; r++) {
    P::commit(o, stops[r], t, P::template compute<PACK>(o, stops[r], t), team_job() < JOBS && (EVEN || team_lane() + r * LANES < STEPS));
  }
}

template <class P> DEVICE void sweep(const Operands& o, Totals& t, Index job) {
  Index begin = team_slice() * Index(SPAN), end = minimum(Index(begin + SPAN), STEPS);
  _Pragma("unroll 1") for (Index first = begin + team_lane(); first < end; first += LANES * REPEATS) {
    // A step past the end is computed at the first one and then dropped, so that the loads overlap.
    typename P::template Results<PACK> results[REPEATS];
    UNROLL for (int r = 0; r < REPEATS; r++) {
      Index step = first + r * LANES;
      results[r] = P::template compute<PACK>(o, point(job, EVEN || step < end ? step : first), t);
    }
    UNROLL for (int r = 0; r < REPEATS; r++) {
      Index step = first + r * LANES;
      P::commit(o, point(job, step), t, results[r], EVEN || step < end);
    }
  }
  if constexpr (TAIL) {
    for (Index i = STEPS * PACK + team_lane(); begin == 0 && i < Index(LENGTH); i += LANES) {
      P::commit(o, Point{i}, t, P::template compute<1>(o, Point{i}, t), true);
    }
  }
}

// These act on each total of a pass. NVRTC has no generic lambdas.

struct Reset {
  template <class Total> DEVICE void operator()(Pack<Total, WIDTH>& totals, u64) const {
    UNROLL for (int k = 0; k < WIDTH; k++) totals[k] = Total::identity();
  }
};

struct MergeLanes {
  template <class T> DEVICE void operator()(T& totals, u64) const {
    UNROLL for (int k = 0; k < WIDTH; k++) totals[k] = team_total(totals[k]);
  }
};

struct PostSlice {
  u8* workspace;

  template <class T> DEVICE void operator()(T& totals, u64 place) const {
    reinterpret_cast<T*>(workspace + place)[u64(team_slice()) * JOBS + team_job()] = totals;
  }
};

struct MergeSlices {
  const u8* workspace;

  template <class T> DEVICE void operator()(T& totals, u64 place) const {
    const T* posted = reinterpret_cast<const T*>(workspace + place) + minimum(team_job(), Index(JOBS - 1));
    _Pragma("unroll 8") for (u32 first = 0; first < SLICES; first += LANES) {
      u32 slice = first + team_lane();
      absorb(totals, T(posted[u64(minimum(slice, u32(SLICES - 1))) * JOBS]), slice < SLICES);
    }
  }
};

// run does the passes from PASS on. With several slices, it does only the one numbered STAGE, and leaves its totals in
// the workspace, where it finds those of the earlier passes.
template <int PASS, int STAGE> DEVICE void run(const Operands& o, Totals& t, [[maybe_unused]] Stop* stops, [[maybe_unused]] u8* workspace) {
  using P = Pass<PASS>;
  Index job = team_job();
  [[maybe_unused]] bool works = job < JOBS, leads = works && team_lane() == 0;
  if constexpr (PASS == PASSES) {
    Point at = point(job, 0);
    if (leads && team_slice() == 0) P::commit(o, at, t, P::template compute<WIDTH>(o, at, t), true);
  } else {
    P::each(t, Reset{});
    if constexpr (SLICES > 1 && PASS < STAGE) {
      P::each(t, MergeSlices{workspace});
    } else if constexpr (ONE_TURN) {
      // A thread past the end visits the last place, and drops what it finds.
      UNROLL for (int r = 0; PASS == 0 && r < REPEATS; r++) {
        stops[r].arrive(o, point(minimum(job, Index(JOBS - 1)), minimum(Index(team_lane() + r * LANES), Index(STEPS - 1))));
      }
      revisit<P>(o, t, stops);
    } else if (works) {
      sweep<P>(o, t, job);
    }
    P::each(t, MergeLanes{});
    if constexpr (SLICES > 1 && PASS == STAGE && PASS < REDUCING) {
      if (leads) P::each(t, PostSlice{workspace});
    } else {
      run<PASS + 1, STAGE>(o, t, stops, workspace);
    }
  }
}
