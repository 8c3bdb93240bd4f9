// The softmax is taken on the way: when a row meets a larger score, what it has summed so far is scaled down.

KERNEL(THREADS) attend(const T* q, const T* k, const T* v, const Mask* mask, T* y, [[maybe_unused]] f32* log_sum_exp,
                       [[maybe_unused]] const Length* lengths, const i32*, const i32* tables) {
  __shared__ Shared shared;
  Job<HEADS, QLayout, VALUE_SIZE> job;
  if (job.batch >= BATCH) return;
  Index length = RAGGED ? Index(minimum<i64>(maximum<i64>(lengths[job.batch], 0), KEYS)) : KEYS;
  Queries<const T> queries(q, job.batch, job.head);
  Keys<const T> keys(among<K_OPERAND>(q, k, v), job.batch, job.head / GROUP, length, tables);
  Values<const T> values(among<V_OPERAND>(q, k, v), job.batch, job.head / GROUP, length, tables);
  Index query = job.first + first_row();

  Sums<VALUE_SIZE> sums{job.column, {}};
  f32 top[ROWS], total[ROWS] = {};
  UNROLL for (int i = 0; i < ROWS; i++) top[i] = -infinity();
  ROLLED for (Index key = 0; key < keys_seen(job.first, length); key += TILE) {
    Patch s = {};
    dots(shared, s, queries, job.first, keys, key);
    EACH_CELL s[i][j] = score(s[i][j], mask, job.batch, job.head, query + i, key + first_column() + j, length);
    UNROLL for (int i = 0; i < ROWS; i++) {
      f32 largest = top[i];
      UNROLL for (int j = 0; j < QUAD; j++) largest = maximum(largest, s[i][j]);
      largest = Row::largest(largest);
      f32 shrink = expf(top[i] - origin(largest));
      top[i] = largest, total[i] *= shrink;
      sums.scale(i, shrink);
      UNROLL for (int j = 0; j < QUAD; j++) total[i] += s[i][j] = expf(s[i][j] - origin(largest));
    }
    sums.add(shared, s, values, key);
  }

  UNROLL for (int i = 0; i < ROWS; i++) {
    f32 sum = Row::sum(total[i]);
    if (sum == 0) sum = 1;
    sums.scale(i, 1 / sum);
    if (STATISTICS && job.column == 0 && Row::lane() == 0 && query + i < QUERIES) {
      log_sum_exp[(job.batch * HEADS + job.head) * QUERIES + query + i] = origin(top[i]) + logf(sum);
    }
  }
  sums.write(Outputs<T>(y, job.batch, job.head), job.first);
}
