# Copy to .github/workflows/kernels.yml. Each run is spread over a matrix, and the merge job is
# the one to require in branch protection.
name: kernels

on:
  pull_request:
  schedule:
    - cron: "0 2 * * *"

env:
  BACKEND: build/my_kernels.so
  BASELINE: baseline.json
  # Pull requests repeat the same cases, and each night tries new ones.
  SEED: ${{ github.event_name == 'schedule' && github.run_id || 1 }}

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    env:
      SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
    steps:
      - uses: actions/checkout@v4
      # Here: install gradgate onto the PATH, and build the plugin.
      - name: Check a shard
        run: gradgate run --backend "$BACKEND" --baseline "$BASELINE" --seed "$SEED" --shard "$SHARD" --out shard
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          overwrite: true

  merge:
    needs: shard
    # A skipped job would count as passed.
    if: ${{ always() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # Here: install gradgate onto the PATH.
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - name: Merge the shards
        run: gradgate merge shards/* --baseline "$BASELINE" --out results
      - name: Show the summary
        if: ${{ !cancelled() }}
        run: cat results/summary.md >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results
          path: results
          overwrite: true
